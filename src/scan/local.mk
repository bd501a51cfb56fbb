libcommon_la_SOURCES += %D%/kernel.c %D%/kernel_scalar.c %D%/kernel_untagging.c %D%/scan.c
if X86_64
libcommon_la_SOURCES += %D%/kernel_avx2.c %D%/kernel_avx512.c
else
libcommon_la_SOURCES += %D%/kernel_neon.c
endif
