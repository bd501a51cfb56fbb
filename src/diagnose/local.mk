libcommon_la_SOURCES += %D%/dangling.c %D%/diagnose.c %D%/fault_report.c \
	%D%/pointers.c %D%/sites.c
