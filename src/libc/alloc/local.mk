libcommon_la_SOURCES += %D%/api.c %D%/block_calls.c %D%/deepbind.c %D%/firefox.c %D%/malloc.c \
	%D%/malloc_extras.c %D%/operators.c
