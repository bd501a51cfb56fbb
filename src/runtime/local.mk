libcommon_la_SOURCES += %D%/runtime.c
libcommon_la_SOURCES += %D%/plots.c %D%/pools.c
libcommon_la_SOURCES += %D%/access.c %D%/check.c
libcommon_la_SOURCES += %D%/bounds.c %D%/class_stacks.c %D%/globals.c %D%/masked_lock.c \
	%D%/mte_fences.c %D%/red_zones.c %D%/stack_chunks.c %D%/trespass.c
libcommon_la_SOURCES += %D%/frames.c %D%/thread_stacks.c
libcommon_la_SOURCES += %D%/heap_copy.c %D%/locking.c %D%/tags.c
