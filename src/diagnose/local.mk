libcommon_la_SOURCES += %D%/diagnose.c

# Stacks.
libcommon_la_SOURCES += %D%/closed.c %D%/frame_rule.c %D%/images.c %D%/samples.c %D%/sites.c \
	%D%/unwind.c

# Reports of bugs.
libcommon_la_SOURCES += %D%/crash.c %D%/delivery.c %D%/detection.c %D%/fault_report.c \
	%D%/halt.c %D%/helper.c %D%/hindsight.c %D%/provenance.c %D%/identity.c

# A run of markus debug.
libcommon_la_SOURCES += %D%/launches.c %D%/supervisor.c

# The options debug, dangling_file and revoke.
libcommon_la_SOURCES += %D%/dangling.c %D%/debug_heap.c %D%/holders.c %D%/laps.c %D%/pointers.c \
	%D%/remains.c
