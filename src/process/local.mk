libcommon_la_SOURCES += %D%/arrival.c %D%/configure.c %D%/exclusion.c %D%/startup.c
