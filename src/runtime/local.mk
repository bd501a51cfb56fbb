libcommon_la_SOURCES += %D%/runtime.c
