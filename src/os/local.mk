libcommon_la_SOURCES += %D%/arena.c %D%/aside.c %D%/bulletin.c %D%/faults.c %D%/guard.c \
	%D%/layout.c %D%/limits.c %D%/next.c %D%/output.c %D%/own_thread.c %D%/pagemap.c \
	%D%/pages.c %D%/pieces.c %D%/process.c %D%/random.c %D%/ranges.c %D%/sandbox.c \
	%D%/work.c
libcommon_la_SOURCES += %D%/modules.c %D%/protections.c
libcommon_la_SOURCES += %D%/aliases.c %D%/mte.c
libcommon_la_SOURCES += %D%/scheduling.c %D%/unseen.c
libcommon_la_SOURCES += %D%/sanitizer.c
libcommon_la_SOURCES += %D%/proc.c
libcommon_la_SOURCES += %D%/extras.c
libcommon_la_SOURCES += %D%/cgroup.c %D%/room.c
