libcommon_la_SOURCES += %D%/backing.c %D%/cache.c %D%/extent.c %D%/heap.c %D%/large.c %D%/nursery.c %D%/pool.c \
	%D%/quarantine.c %D%/reclaim.c %D%/retire.c %D%/segregation.c %D%/shadow.c %D%/size_class.c \
	%D%/span.c %D%/survey.c %D%/usage.c %D%/zone.c
