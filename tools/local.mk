# The markus command. It is not linked with the library, which it preloads into other programs.

if WITH_COMMAND
bin_PROGRAMS += markus
endif
markus_LDADD = $(COMMAND_LIBS)
markus_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include -I$(srcdir)/src -I$(srcdir)/tools/command \
	-DBINDIR='"$(bindir)"' -DLIBDIR='"$(libdir)"'
markus_CFLAGS = -std=gnu11 -Wall -Wextra

# What the subcommands share, and `run`. Each other job has a folder.
markus_SOURCES = src/format/option_table.c src/format/settings.c src/format/spelling.c \
	src/format/json.c src/format/writer.c \
	%D%/command/common/child.c %D%/command/common/elf_file.c %D%/command/common/flags.c \
	%D%/command/common/library.c %D%/command/main.c %D%/command/common/program.c %D%/command/run.c \
	%D%/command/common/support.c

markus_SOURCES += %D%/command/common/configuration.c %D%/command/common/copies.c %D%/command/common/wrappers.c \
	src/format/config_file.c

markus_SOURCES += %D%/command/common/own_pools.c src/format/own_pools.c

markus_SOURCES += %D%/command/inspect/check.c %D%/command/inspect/bulletin.c \
	%D%/command/inspect/process.c %D%/command/inspect/stats.c src/format/maps_parser.c \
	src/format/summary.c

markus_SOURCES += %D%/command/enable/apparmor.c %D%/command/enable/block.c \
	%D%/command/enable/change.c %D%/command/enable/cluster.c %D%/command/enable/confinement.c \
	%D%/command/enable/enable.c %D%/command/enable/file_types.c %D%/command/enable/launcher.c \
	%D%/command/enable/reach.c %D%/command/enable/running.c %D%/command/enable/scope.c \
	%D%/command/enable/service.c %D%/command/enable/session.c %D%/command/enable/starter.c \
	%D%/command/enable/status.c %D%/command/enable/target.c %D%/command/enable/unit.c

markus_SOURCES += %D%/command/bench/bench.c %D%/command/bench/outcome.c %D%/command/bench/trial.c

markus_SOURCES += %D%/command/compile/compile.c %D%/command/compile/link.c \
	%D%/command/compile/core.c %D%/command/compile/response_file.c src/format/protections.c

markus_SOURCES += %D%/command/doctor/doctor.c %D%/command/doctor/mistakes.c \
	%D%/command/doctor/probe.c

markus_SOURCES += %D%/command/debug/debug.c %D%/command/debug/keeper.c \
	%D%/command/debug/verdict.c src/format/ledger.c

markus_SOURCES += %D%/command/report/dangling.c %D%/command/report/findings.c \
	%D%/command/report/groups.c %D%/command/report/pattern.c %D%/command/report/record.c \
	%D%/command/report/report.c %D%/command/report/source.c \
	%D%/command/report/style.c %D%/command/report/suppressions.c %D%/command/report/symbols.c \
	src/format/finding.c src/format/finding_print.c
