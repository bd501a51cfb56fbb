AC_PREREQ([2.69])
AC_INIT([markus],
        m4_esyscmd_s([sed -n 's/^#define MARKUS_VERSION "\(.*\)"/\1/p' include/markus.h]))
AC_CONFIG_SRCDIR([include/markus.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
AC_CHECK_TOOL([OBJCOPY], [objcopy])
AS_IF([test -z "$OBJCOPY"], [AC_MSG_ERROR([markus needs objcopy, from binutils])])

AS_CASE([$host],
        [x86_64-*linux-gnu], [cpu=x86_64],
        [aarch64-*linux-gnu], [cpu=aarch64],
        [AC_MSG_ERROR([markus needs Linux with glibc on x86-64 or AArch64, not $host])])
AM_CONDITIONAL([X86_64], [test "$cpu" = x86_64])

dnl One library without these notes turns the protections off for a whole process. The linker keeps a
dnl note that all its inputs have. Shadow stacks ask nothing special of libgc's plain C, so that note
dnl is forced. Branch tracking needs landing pads, which only libgc's own build can give it.
AS_IF([test "$cpu" = x86_64],
      [FLOW_CFLAGS=-fcf-protection=full FLOW_LDFLAGS=-Wl,-z,shstk],
      [FLOW_CFLAGS=-mbranch-protection=standard FLOW_LDFLAGS=])
AC_SUBST([FLOW_CFLAGS])
AC_SUBST([FLOW_LDFLAGS])

AC_CHECK_FUNC([_Fork], [], [AC_MSG_ERROR([markus needs glibc 2.34 or later])])

AC_ARG_ENABLE([debug],
              [AS_HELP_STRING([--enable-debug], [check heap invariants and lock order])])
AS_IF([test "$enable_debug" = yes], [debug_checks=1], [debug_checks=0])
AC_DEFINE_UNQUOTED([DEBUG_CHECKS], [$debug_checks], [Whether invariants are checked.])

AC_ARG_WITH([bdwgc],
            [AS_HELP_STRING([--without-bdwgc], [mark on one thread, even if libgc is installed])],
            [], [with_bdwgc=auto])
AC_ARG_VAR([LIBGC_ARCHIVE], [the path of libgc.a, if the compiler does not find it])

libgc_lack=
AS_IF([test "$with_bdwgc" != no], [
    : "${LIBGC_ARCHIVE:=$($CC $LDFLAGS -print-file-name=libgc.a)}"
    AS_IF([test ! -f "$LIBGC_ARCHIVE"], [libgc_lack="libgc.a, the static libgc, is not installed"])
    AC_CHECK_HEADER([atomic_ops.h], [], [libgc_lack="libatomic-ops-dev is not installed"])
    AC_CHECK_HEADER([gc/gc_mark.h], [], [libgc_lack="libgc-dev is not installed"])
])
AS_IF([test "$with_bdwgc" != no && test -z "$libgc_lack"], [
    dnl We rely on private names of libgc, so prove them in a shared object that runs.
    AC_MSG_CHECKING([whether libgc.a marks in parallel inside a shared object])
    echo 'int probe(void); int main(void) { return probe(); }' >conftest.c
    AS_IF([$CC $CPPFLAGS $LDFLAGS -shared -fPIC -pthread -Wl,-z,defs -o conftest.so \
               "$srcdir/gc/probe.c" "$srcdir/gc/no_thread_local.c" "$LIBGC_ARCHIVE" \
               -Wl,--exclude-libs,ALL,--version-script="$srcdir/src/libmarkus.map" \
               >&AS_MESSAGE_LOG_FD 2>&1 &&
           $CC $LDFLAGS -o conftest conftest.c ./conftest.so >&AS_MESSAGE_LOG_FD 2>&1 &&
           { test "$cross_compiling" = yes || GC_NPROCS=2 ./conftest >&AS_MESSAGE_LOG_FD 2>&1; }],
          [AC_MSG_RESULT([yes])],
          [AC_MSG_RESULT([no])
           libgc_lack="this libgc.a cannot mark in parallel inside a shared object (see config.log)"])
    rm -f conftest conftest.c conftest.so
])
AS_IF([test -n "$libgc_lack" && test "$with_bdwgc" != auto], [AC_MSG_ERROR([$libgc_lack])])
AM_CONDITIONAL([WITH_BDWGC], [test "$with_bdwgc" != no && test -z "$libgc_lack"])

AC_ARG_ENABLE([command],
              [AS_HELP_STRING([--disable-command], [build only the library, which needs no libdw])])
AS_IF([test "$enable_command" = no], [with_llvm=no], [
    AC_CHECK_LIB([dw], [dwarf_get_units], [:],
                 [AC_MSG_ERROR([the markus command needs libdw: install libdw-dev or elfutils-devel])])
    AC_CHECK_LIB([supc++], [__cxa_demangle], [:],
                 [AC_MSG_ERROR([the markus command needs libsupc++.a: install g++ or libstdc++-static])])
])
AC_SUBST([COMMAND_LIBS], ["-ldw -lelf -lsupc++"])
AM_CONDITIONAL([WITH_COMMAND], [test "$enable_command" != no])

AC_ARG_WITH([llvm],
            [AS_HELP_STRING([--without-llvm], [leave out markus cc, which is built if LLVM 19 is found])])
AC_ARG_VAR([LLVM_CONFIG], [the llvm-config of LLVM 19])

dnl The plugin runs inside clang, so a cross build has no use for it.
AS_IF([test "$with_llvm" != no && test "$cross_compiling" != yes], [
    AC_PATH_PROGS([LLVM_CONFIG], [llvm-config-19 llvm-config], [false])
    AC_MSG_CHECKING([for LLVM 19, its headers and its clang])
    AS_IF([$LLVM_CONFIG --version 2>/dev/null | grep '^19\.' >/dev/null &&
           test -f "$($LLVM_CONFIG --includedir)/llvm/Passes/PassPlugin.h" &&
           test -x "$($LLVM_CONFIG --bindir)/clang++"], [
        LLVM_BINDIR=$($LLVM_CONFIG --bindir)
        LLVM_INCLUDEDIR=$($LLVM_CONFIG --includedir)
        test "$($LLVM_CONFIG --has-rtti)" = YES || LLVM_RTTI=-fno-rtti
    ])
    AC_MSG_RESULT([${LLVM_BINDIR:-no; markus cc is left out}])
])
AS_IF([test "$with_llvm" = yes && test -z "$LLVM_BINDIR"],
      [AC_MSG_ERROR([--with-llvm needs a native build with clang-19 and llvm-19-dev])])
AC_SUBST([LLVM_BINDIR])
AC_SUBST([LLVM_INCLUDEDIR])
AC_SUBST([LLVM_RTTI])
AC_DEFINE_UNQUOTED([LLVM_BINDIR], ["$LLVM_BINDIR"], [Where clang 19 is, or empty.])
AM_CONDITIONAL([WITH_LLVM], [test -n "$LLVM_BINDIR"])
AS_IF([test -f "$LLVM_INCLUDEDIR/clang/AST/Attr.h"], [clang_headers=1], [clang_headers=0])
AC_DEFINE_UNQUOTED([WITH_CLANG_HEADERS], [$clang_headers], [Whether markus-frontend.so is built.])
AM_CONDITIONAL([WITH_CLANG_HEADERS], [test "$clang_headers" = 1])
dnl Another machine's markus cc may link with a cross build.
AM_CONDITIONAL([WITH_CHECKED_CALLS], [test -n "$LLVM_BINDIR" || test "$cross_compiling" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_IF([test -n "$libgc_lack"],
      [AC_MSG_WARN([$libgc_lack, so audits will mark on one thread: as safe, but slower])])
AS_IF([test -n "$LLVM_BINDIR" && test "$clang_headers" = 0],
      [AC_MSG_WARN([libclang-19-dev is not installed, so markus cc will ignore no_sanitize("address")])])
