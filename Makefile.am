ACLOCAL_AMFLAGS = -I m4

bin_PROGRAMS =
CLEANFILES =
EXTRA_DIST = LICENSE README.md pyproject.toml .clang-format .clang-tidy .ci docs eval gc src tests tools

include_HEADERS = include/markus.h

# Cancellation unwinds through the wrappers, hence the tables. Without -fno-builtin-malloc and its
# kin, the compiler could rewrite our definitions as calls to themselves.
library_cppflags = -I$(srcdir)/include -I$(srcdir)/src -I$(srcdir)/gc -D_GNU_SOURCE \
	-U_FORTIFY_SOURCE -DBINDIR='"$(bindir)"' -DLIBDIR='"$(libdir)"'
library_cflags = -std=gnu11 -Wall -Wextra -fvisibility=hidden -fno-plt -fasynchronous-unwind-tables \
	-fno-builtin-malloc -fno-builtin-calloc -fno-builtin-free -fno-strict-aliasing $(FLOW_CFLAGS)

# A wrapper may run in a signal handler, so bind now. Threads run our code, so never unload.
# We edit our own symbol table, which must therefore not share a page with code.
library_ldflags = -Wl,--version-script=$(srcdir)/src/libmarkus.map \
	-Wl,-z,now -Wl,-z,nodelete -Wl,-z,defs -Wl,-z,separate-code $(FLOW_LDFLAGS)
library_dependencies = $(srcdir)/src/libmarkus.map

# All but the two files that the archive or the library for measurement compiles differently.
noinst_LTLIBRARIES = libcommon.la
libcommon_la_CPPFLAGS = $(library_cppflags)
libcommon_la_CFLAGS = $(library_cflags)
libcommon_la_SOURCES =
include src/format/local.mk
include src/base/local.mk
include src/os/local.mk
include src/heap/local.mk
include src/world/local.mk
include src/scan/local.mk
include src/policy/local.mk
include src/audit/local.mk
include src/harden/local.mk
include src/diagnose/local.mk
include src/runtime/local.mk
include src/calls/local.mk
include src/process/local.mk
include src/libc/local.mk
include src/libc/alloc/local.mk
include src/libc/wrap/local.mk

if WITH_BDWGC
libcommon_la_SOURCES += gc/boehm.c gc/host.c gc/no_thread_local.c
library_ldflags += -Wl,libgc-private.a -Wl,--exclude-libs,libgc-private.a
library_dependencies += libgc-private.a
private_libgc = libgc-private.a
CLEANFILES += libgc-private.a

libgc-private.a: $(LIBGC_ARCHIVE) $(srcdir)/gc/redirects.txt
	$(AM_V_GEN)$(OBJCOPY) --redefine-syms=$(srcdir)/gc/redirects.txt $(LIBGC_ARCHIVE) $@
else
libcommon_la_SOURCES += gc/serial.c
endif

lib_LTLIBRARIES = libmarkus.la
libmarkus_la_SOURCES = src/audit/cycle.c src/process/archive.c
libmarkus_la_CPPFLAGS = $(library_cppflags)
libmarkus_la_CFLAGS = $(library_cflags)
libmarkus_la_LIBADD = libcommon.la
libmarkus_la_LDFLAGS = $(library_ldflags) -version-info 1:0:0
EXTRA_libmarkus_la_DEPENDENCIES = $(library_dependencies)

# Releases without scanning, to measure the allocator alone. It is never installed.
EXTRA_LTLIBRARIES = libmarkus-unaudited.la
libmarkus_unaudited_la_SOURCES = $(libmarkus_la_SOURCES)
libmarkus_unaudited_la_CPPFLAGS = $(library_cppflags) -DRELEASE_UNAUDITED=1
libmarkus_unaudited_la_CFLAGS = $(library_cflags)
libmarkus_unaudited_la_LIBADD = libcommon.la
libmarkus_unaudited_la_LDFLAGS = $(library_ldflags) -avoid-version -rpath /nowhere
EXTRA_libmarkus_unaudited_la_DEPENDENCIES = $(library_dependencies)
CLEANFILES += libmarkus-unaudited.la

# After `all`, which runs a make of its own: side by side, both would build libcommon.la at once.
.PHONY: unaudited
unaudited: all
	$(MAKE) $(AM_MAKEFLAGS) libmarkus-unaudited.la

# Whole folders are distributed, so leave out what builds and tests have put in them.
dist-hook:
	chmod -R u+w $(distdir)
	find $(distdir) \( -name __pycache__ -o -name .deps -o -name .libs -o -name .dirstamp \
		-o -name '*.o' -o -name '*.lo' -o -name '*.d' -o -name '*.pch' \) -prune -exec rm -rf {} +

# Our own folders go last, and stay if somebody has put other files in them.
uninstall-hook:
	for name in $(driver_names); do rm -f '$(DESTDIR)$(bindir)'/$$name; done
	for folder in '$(DESTDIR)$(docdir)' '$(DESTDIR)$(cmakedir)' '$(DESTDIR)$(libdir)/markus'; do \
		test ! -d "$$folder" || rmdir --ignore-fail-on-non-empty "$$folder" || exit; \
	done

include tools/local.mk
include tools/plugin/local.mk
include packaging/archive.mk
include packaging/local.mk
