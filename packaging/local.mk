# What is installed beside the library and the command.

pkgconfigdir = $(libdir)/pkgconfig
cmakedir = $(libdir)/cmake/markus
completiondir = $(datadir)/bash-completion/completions

pkgconfig_DATA = markus.pc
cmake_DATA = markus-config.cmake markus-config-version.cmake
dist_completion_DATA = packaging/completion/markus
# Both libraries contain libgc, whose notice must go with them.
noticedir = $(docdir)
dist_notice_DATA = debian/copyright
dist_man_MANS = packaging/markus.1 packaging/markus.3

CLEANFILES += $(pkgconfig_DATA) $(cmake_DATA)
EXTRA_DIST += debian packaging/markus.pc.in packaging/markus-config.cmake.in \
	packaging/markus-config-version.cmake.in packaging/reference.py

# Filled in by make, since configure leaves directories in terms of one another.
fill_in = $(AM_V_GEN)sed -e 's|@prefix[@]|$(prefix)|' -e 's|@libdir[@]|$(libdir)|' \
	-e 's|@includedir[@]|$(includedir)|' -e 's|@version[@]|$(PACKAGE_VERSION)|' \
	-e 's|dir=$(prefix)/|dir=$${prefix}/|' $(srcdir)/packaging/$@.in >$@

markus.pc: packaging/markus.pc.in Makefile
	$(fill_in)
markus-config.cmake: packaging/markus-config.cmake.in Makefile
	$(fill_in)
markus-config-version.cmake: packaging/markus-config-version.cmake.in Makefile
	$(fill_in)

# Rewrites the lists of options and statistics in the manual.
.PHONY: reference
reference: markus$(EXEEXT)
	./markus options --json | python3 $(srcdir)/packaging/reference.py
