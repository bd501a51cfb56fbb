libcommon_la_SOURCES += %D%/api.c %D%/block_calls.c %D%/dlopen.c %D%/dlsym.c %D%/family.c \
	%D%/firefox.c %D%/firefox_adoption.c %D%/firefox_entries.c %D%/malloc.c %D%/malloc_extras.c %D%/operators.c \
	%D%/other_allocators.c %D%/other_calls.c %D%/pool_switches.c
libcommon_la_SOURCES += %D%/dlclose.c
