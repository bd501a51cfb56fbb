libcommon_la_SOURCES += %D%/config_file.c %D%/option_table.c %D%/own_pools.c %D%/protections.c \
	%D%/settings.c %D%/spelling.c %D%/summary.c
libcommon_la_SOURCES += %D%/finding.c %D%/finding_print.c %D%/json.c %D%/ledger.c %D%/maps_parser.c \
	%D%/writer.c
