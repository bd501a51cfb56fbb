libcommon_la_SOURCES += %D%/checked.c %D%/checks.c %D%/free_check.c %D%/notes.c
