# The LLVM pass plugin. LLVM's own clang++ builds it, so that nothing else here needs C++. It links
# with nothing: the clang that loads it has LLVM's symbols.

plugin_objects = %D%/plugin.o %D%/pools.o
plugin_objects += %D%/accesses.o %D%/library_calls.o
plugin_objects += %D%/bounds.o %D%/bounds_frames.o %D%/bounds_globals.o %D%/bounds_stacks.o %D%/locals.o
plugin_objects += %D%/lifetimes.o %D%/tag_plan.o %D%/tags.o

if WITH_LLVM
plugin_cppflags = -isystem $(LLVM_INCLUDEDIR) -I$(srcdir)/src -std=c++17 -fno-exceptions \
	-DPACKAGE_VERSION='"$(PACKAGE_VERSION)"'
# LLVM's headers are slow to compile, and the passes take little of a build's time.
plugin_compile = $(LLVM_BINDIR)/clang++ $(plugin_cppflags) $(LLVM_RTTI) -O1 -fPIC \
	-fvisibility-inlines-hidden -Wall -Wextra $(filter -Werror,$(CFLAGS))
plugin_headers = %D%/llvm_headers.pch

plugindir = $(libdir)/markus
plugin_DATA = markus-plugin.so
CLEANFILES += markus-plugin.so $(plugin_objects) $(plugin_objects:.o=.d) $(plugin_headers)

$(plugin_headers): %D%/llvm_headers.h $(LLVM_BINDIR)/clang++
	@$(MKDIR_P) %D%
	$(AM_V_GEN)$(plugin_compile) -x c++-header $(srcdir)/%D%/llvm_headers.h -o $@

$(plugin_objects): %.o: %.cpp $(plugin_headers)
	$(AM_V_GEN)$(plugin_compile) -include-pch $(plugin_headers) -MMD -MP -c $< -o $@

markus-plugin.so: $(plugin_objects)
	$(AM_V_GEN)$(LLVM_BINDIR)/clang++ -shared $(LDFLAGS) $(plugin_objects) -o $@

-include $(plugin_objects:.o=.d)

if WITH_CLANG_HEADERS
plugin_DATA += markus-frontend.so
CLEANFILES += markus-frontend.so

markus-frontend.so: %D%/frontend.cpp %D%/exemptions.h $(LLVM_BINDIR)/clang++
	$(AM_V_GEN)$(plugin_compile) -shared $(LDFLAGS) $(srcdir)/%D%/frontend.cpp -o $@
endif

# The command acts as the driver under these names.
driver_names = markus-cc markus-c++
noinst_DATA = $(driver_names)
CLEANFILES += $(driver_names)

$(driver_names):
	$(AM_V_GEN)ln -sf markus $@

install-exec-hook:
	cd '$(DESTDIR)$(bindir)' && for name in $(driver_names); do ln -sf markus $$name; done
endif

# Enough for `markus run`, without the wait for the plugin.
.PHONY: runnable
runnable: config.h
	$(MAKE) $(AM_MAKEFLAGS) markus$(EXEEXT) libmarkus.la
