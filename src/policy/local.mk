libcommon_la_SOURCES += %D%/lessons.c %D%/plan.c
