libcommon_la_SOURCES += %D%/arrival.c %D%/exclusion.c %D%/startup.c
