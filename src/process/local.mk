libcommon_la_SOURCES += %D%/arrival.c %D%/startup.c
