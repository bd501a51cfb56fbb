libcommon_la_SOURCES += %D%/interruption.c %D%/listing.c %D%/remembered.c %D%/stop.c %D%/threads.c %D%/tracker.c %D%/written.c
libcommon_la_SOURCES += %D%/blocked.c %D%/cancellable.c %D%/discovery.c %D%/gate.c %D%/handlers.c %D%/parking.c \
	%D%/signal_stack.c %D%/witness.c
