libcommon_la_SOURCES += %D%/option_table.c %D%/own_pools.c %D%/protections.c %D%/summary.c
