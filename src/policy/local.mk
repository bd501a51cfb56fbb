libcommon_la_SOURCES += %D%/payoff.c %D%/trigger.c
