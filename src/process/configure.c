#include "process/configure.h"

#include "base/options.h"
#include "base/report.h"
#include "base/sys.h"
#include "format/config_file.h"
#include "format/text.h"
#include "marker.h"
#include "markus.h"
#include "scan/scan.h"

#include <stdlib.h>
#include <sys/auxv.h>

#pragma weak markus_default_options

#define OWN_FILE "/proc/self/exe"

static const char *path_as_started(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    return path ? path : "";
}

const char *program_name(void)
{
    return path_name(path_as_started());
}

/* Whoever starts a privileged program could otherwise choose its options, by naming a link. */
static const char *trusted_path(void)
{
    static char path[CONFIG_PATH_BYTES];
    if (!getauxval(AT_SECURE))
        return path_as_started();
    if (!path[0])
        sys(readlinkat, AT_FDCWD, OWN_FILE, path, sizeof path - 1);
    return path;
}

static bool is_own_file(const char *path)
{
    struct stat named = {0}, own = {0};
    return sys(newfstatat, AT_FDCWD, path, &named, 0) == 0 &&
           sys(newfstatat, AT_FDCWD, OWN_FILE, &own, 0) == 0 && named.st_dev == own.st_dev &&
           named.st_ino == own.st_ino;
}

static bool section_applies(const char *pattern)
{
    return config_names(pattern, trusted_path(), is_own_file);
}

static NOINLINE void apply_contents(int fd, size_t size, struct settings_reader reader)
{
    char text[size + 1];
    long length = size ? sys_read(fd, text, size) : 0;
    if (length < 0)
        settings_complain(&reader, "the file is ignored: %s", report_error_name(length));
    else
        config_read(reader, text, (size_t)length, section_applies);
}

static void apply_file(const char *path, const uid_t *reader_id, bool must_exist)
{
    struct settings_reader reader = {.set = option_set, .complain = options_complain, .file = path};
    struct stat status = {0};
    int fd = sys_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) {
        if (must_exist)
            settings_complain(&reader, "the file is ignored: %s", report_error_name(fd));
        return;
    }
    sys_status_of(fd, &status);
    const char *obstacle = config_obstacle(&status, reader_id);
    if (obstacle)
        settings_complain(&reader, "the file is ignored: %s", obstacle);
    else
        apply_contents(fd, (size_t)status.st_size, reader);
    sys(close, fd);
}

static void apply_files(void)
{
    struct config_files files;
    uid_t user = (uid_t)getauxval(AT_EUID);
    config_locate(&files);
    if (files.system)
        apply_file(files.system, NULL, false);
    if (files.user)
        apply_file(files.user, files.chosen ? NULL : &user, files.chosen);
}

static NOINLINE bool is_excluded(void)
{
    enum config_exclusion found =
        config_excludes(option_text(OPT_exclude), trusted_path(), is_own_file);
    if (found == CONFIG_NEARLY_EXCLUDED)
        report("%s is not excluded: exclude must spell it exactly so", path_name(trusted_path()));
    return found == CONFIG_EXCLUDED;
}

static bool lacks_markers(void)
{
    return !config_matches("libgc*", marker_name());
}

static void warn_if(bool is_void, enum option_id id, const char *cause)
{
    if (!is_void || option_is_default(id))
        return;
    char value[32];
    option_format(&option_table[id], load_relaxed(&option_values[id]), value, sizeof value);
    report("%s=%s has no effect: %s", option_table[id].name,
           option_table[id].kind == OPTION_TEXT ? option_text(id) : value, cause);
}

static void warn_of_void_options(void)
{
    bool young = option(young) == YOUNG_ALWAYS, concurrent = option(audit) == AUDIT_CONCURRENT;
    bool in_stop = option(audit) == AUDIT_INLINE || option(audit) == AUDIT_PARALLEL;
    const char *untracked = option(tracker) == TRACKER_NONE      ? "tracker=none rules it out"
                            : option(syscalls) == SYSCALLS_BASIC ? "syscalls=basic rules it out"
                                                                 : NULL;
    warn_if(concurrent && untracked, OPT_audit, untracked);
    warn_if(young && untracked, OPT_young, untracked);
    warn_if(young && in_stop, OPT_young, "it needs audit=auto or audit=concurrent");
    warn_if(in_stop, OPT_pause_ms, "it needs audit=auto or audit=concurrent");
    warn_if(option(markers) > 1 && option(audit) == AUDIT_INLINE, OPT_markers,
            "audit=inline uses no markers");
    warn_if(option(markers) > 1 && lacks_markers(), OPT_markers, "this build has no libgc");
    warn_if(option(audit) == AUDIT_PARALLEL && lacks_markers(), OPT_audit,
            "this build has no libgc");
    warn_if(!option(unmap), OPT_unmap_min, "it needs unmap=1");
    warn_if(!defence(guards), OPT_guard_every, "it needs guards=1 or hardened=1");
    warn_if(option(debug), OPT_hardened, "debug=1 has a heap of its own");
    warn_if(option(debug), OPT_revoke, "debug=1 has a heap of its own");
    warn_if(option(debug), OPT_dangling_file, "debug=1 has a heap of its own");
    warn_if(!option(report_journal), OPT_journal_socket, "it needs report_journal=1");
    warn_if(!option(held_max), OPT_on_held_max, "it needs held_max");
    if (option(kernel) != KERNEL_AUTO)
        scan_kernel_name(); /* which says so if this processor lacks it */
}

bool configure(void)
{
    if (markus_default_options)
        options_apply(markus_default_options());
    apply_files();
    options_apply(secure_getenv("MARKUS_OPTIONS"));
    if (option(exclude) && is_excluded())
        return false;
    warn_of_void_options();
    return true;
}
