libcommon_la_SOURCES += %D%/interruption.c %D%/listing.c %D%/remembered.c %D%/stop.c %D%/threads.c %D%/tracker.c %D%/written.c
