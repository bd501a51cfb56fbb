libcommon_la_SOURCES += %D%/exit.c %D%/startup.c
