libcommon_la_SOURCES += %D%/lock.c %D%/options.c %D%/report.c %D%/stats.c %D%/sys.c
if X86_64
libcommon_la_SOURCES += %D%/arch_x86_64.c
else
libcommon_la_SOURCES += %D%/arch_aarch64.c
endif
