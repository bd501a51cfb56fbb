AC_INIT([sample], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
AC_PROG_CXX
AM_PROG_AS
LT_INIT([disable-static])
AC_CHECK_FUNC([strdup], [], [AC_MSG_ERROR([a function that exists was not found])])
AC_CHECK_FUNC([no_such_function], [AC_MSG_ERROR([a function that is absent was found])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
