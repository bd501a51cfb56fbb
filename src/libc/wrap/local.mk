libcommon_la_SOURCES += %D%/confinement.c %D%/exec.c %D%/fork.c %D%/mappings.c \
	%D%/signal_actions.c %D%/syscall.c %D%/thread_start.c %D%/waits.c
libcommon_la_SOURCES += %D%/contexts.c %D%/locking.c %D%/spawn.c
