# The checked calls, as an archive that `markus cc` links into each executable and library. It lies
# in a folder beside libmarkus, with a link to that: a run path to this folder finds nothing else.

if WITH_CHECKED_CALLS
checked_archive = .libs/markus/libmarkus_nonshared.a
checked_objects = %D%/checked_calls.o %D%/format_check.o
checked_compile = $(CC) $(DEFS) -I. $(library_cppflags) $(CPPFLAGS) $(library_cflags) $(CFLAGS) \
	-fPIC -g0 -fno-lto -fno-builtin -ffunction-sections -fdata-sections

companiondir = $(libdir)/markus
companion_DATA = $(checked_archive) %D%/uncached.h
CLEANFILES += $(checked_objects) $(checked_objects:.o=.d)

$(checked_objects): %.o: %.c config.h
	@$(MKDIR_P) %D%
	$(AM_V_CC)$(checked_compile) -MMD -MP -c $< -o $@

-include $(checked_objects:.o=.d)

# A member for each call, so that a module names no function that its own code does not.
$(checked_archive): $(checked_objects) %D%/uncached.h
	@rm -rf $(@D) %D%/members && $(MKDIR_P) $(@D) %D%/members
	@ln -s ../libmarkus.so.1 $(@D) && cp $(srcdir)/%D%/uncached.h $(@D)
	$(AM_V_GEN)set -e; linker=$$($(CC) -print-prog-name=ld); \
	for name in $$($(NM) --defined-only $< | sed -n 's/.* T markus_rt_//p'); do \
		$$linker -r --gc-sections -u markus_rt_$$name $< -o %D%/members/$$name.o; \
		$(OBJCOPY) --strip-unneeded %D%/members/$$name.o; \
	done
	$(AM_V_at)$(AR) crs $@ %D%/members/*.o %D%/format_check.o
	@rm -r %D%/members

install-data-hook:
	ln -sf ../libmarkus.so.1 '$(DESTDIR)$(companiondir)'

uninstall-local:
	rm -f '$(DESTDIR)$(companiondir)/libmarkus.so.1'
endif
