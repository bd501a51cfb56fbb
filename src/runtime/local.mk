libcommon_la_SOURCES += %D%/runtime.c
libcommon_la_SOURCES += %D%/access.c %D%/check.c %D%/checked_calls.c %D%/format_check.c
