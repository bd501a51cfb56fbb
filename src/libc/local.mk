libcommon_la_SOURCES += %D%/exit.c %D%/init.c
