libcommon_la_SOURCES += %D%/audit.c %D%/auditor.c %D%/crew.c %D%/handover.c %D%/history.c \
	%D%/journal.c %D%/mark_concurrent.c %D%/mark_stopped.c %D%/roots.c %D%/situation.c
libcommon_la_SOURCES += %D%/elders.c
libcommon_la_SOURCES += %D%/snapshot.c
libcommon_la_SOURCES += %D%/limits_watch.c
