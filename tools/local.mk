# The markus command. It is not linked with the library, which it preloads into other programs.

bin_PROGRAMS += markus
markus_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include -I$(srcdir)/src \
	-DBINDIR='"$(bindir)"' -DLIBDIR='"$(libdir)"'
markus_CFLAGS = -std=gnu11 -Wall -Wextra
markus_SOURCES = \
	src/format/archive_note.h src/format/beacon.h src/format/dangling_format.h src/format/option_table.c \
	tools/command/check.c \
	tools/command/child.c tools/command/child.h \
	tools/command/commands.h \
	tools/command/doctor.c \
	tools/command/elf_file.c tools/command/elf_file.h \
	tools/command/flags.c tools/command/flags.h \
	tools/command/groups.c tools/command/groups.h \
	tools/command/json.c tools/command/json.h \
	tools/command/library.c tools/command/library.h \
	tools/command/main.c \
	tools/command/probe.c tools/command/probe.h \
	tools/command/process.c tools/command/process.h \
	tools/command/program.c tools/command/program.h \
	tools/command/record.c tools/command/record.h \
	tools/command/report.c tools/command/report.h \
	tools/command/run.c \
	tools/command/support.c tools/command/support.h \
	tools/command/symbols.c tools/command/symbols.h
