libcommon_la_SOURCES += %D%/backing.c %D%/berth.c %D%/cache.c %D%/chunk.c %D%/extent.c %D%/heap.c \
	%D%/large.c %D%/lifetimes.c %D%/shelf.c %D%/quarantine.c %D%/reclaim.c %D%/release.c %D%/strike.c %D%/retire.c %D%/ring.c %D%/row.c \
	%D%/segregation.c %D%/shadow.c %D%/shed.c %D%/size_class.c %D%/span.c %D%/survey.c %D%/tables.c %D%/usage.c \
	%D%/zone.c
