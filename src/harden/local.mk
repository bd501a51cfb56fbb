libcommon_la_SOURCES += %D%/canary.c %D%/checked.c %D%/checked_large.c %D%/free_check.c \
	%D%/harden.c %D%/notes.c
