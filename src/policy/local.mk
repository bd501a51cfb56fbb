libcommon_la_SOURCES += %D%/budget.c %D%/lessons.c %D%/plan.c
