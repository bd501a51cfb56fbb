libcommon_la_SOURCES += %D%/option_table.c %D%/protections.c %D%/summary.c
