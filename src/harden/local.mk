libcommon_la_SOURCES += %D%/canary.c %D%/checked.c %D%/checked_large.c %D%/checks.c \
	%D%/free_check.c %D%/notes.c
