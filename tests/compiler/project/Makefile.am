lib_LTLIBRARIES = libshared.la
libshared_la_SOURCES = shared.c
noinst_LIBRARIES = libarchived.a
libarchived_a_SOURCES = archived.c constant.S
bin_PROGRAMS = program
program_SOURCES = main.cpp
program_LDADD = libarchived.a libshared.la
