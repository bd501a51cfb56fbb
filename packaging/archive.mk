# libmarkus.a is one object, libgc included, in which only the shared library's exports are global.

noinst_LTLIBRARIES += libarchive.la
libarchive_la_SOURCES = $(libmarkus_la_SOURCES)
libarchive_la_CPPFLAGS = $(library_cppflags) -DIN_ARCHIVE
libarchive_la_CFLAGS = $(library_cflags)
libarchive_la_LIBADD = libcommon.la

lib_LIBRARIES = libmarkus.a
libmarkus_a_AR = $(AR) cr
libmarkus_a_SOURCES =
libmarkus_a_LIBADD = libmarkus.o
CLEANFILES += libmarkus.o archive-exports.txt

# C++'s operators are left out: inside an executable, ours could not tell whether the program has
# replaced some of them. The runtime's call malloc and free.
archive-exports.txt: libmarkus.la
	$(AM_V_GEN)$(NM) --dynamic --defined-only .libs/libmarkus.so | \
		sed -n -e '/ _Z/d' -e 's/@@MARKUS.*//' -e 's/^.* [TWBD] //p' >$@

# The names are weak, so that a program may define one itself, as it may with the shared library.
libmarkus.o: libarchive.la archive-exports.txt
	$(AM_V_GEN)$(CC) -r -nostdlib $(FLOW_LDFLAGS) -o $@.tmp -Wl,--whole-archive .libs/libarchive.a \
		-Wl,--no-whole-archive $(private_libgc)
	$(AM_V_at)$(OBJCOPY) --keep-global-symbols=archive-exports.txt \
		--weaken-symbols=archive-exports.txt $@.tmp $@
	$(AM_V_at)rm $@.tmp
