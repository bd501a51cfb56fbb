/* markus doctor: shows what the library can use on this machine, and that it works. */
#include <errno.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "commands.h"
#include "common/child.h"
#include "common/flags.h"
#include "common/library.h"
#include "common/support.h"
#include "format/json.h"
#include "mistakes.h"
#include "probe.h"

#define PROBE_FLAG "--probe"

enum { VALUE_MAX = 128 };

static const char bad_options[] = "its options have mistakes, and are not what they seem";

struct diagnosis {
    char *library;
    char *without, *with; /* what the probes printed */
    struct mistakes mistakes;
    char *notes; /* what else the library said, as lines */
    struct utsname system;
    const char *problem; /* NULL if there is none */
};

static void print_help(void)
{
    puts("Usage: markus doctor [--json] [--library=FILE]\n"
         "Show what markus can use on this machine, and run a use-after-free with and\n"
         "without protection. MARKUS_OPTIONS and the configuration files apply, and are\n"
         "checked for mistakes.\n\n"
         "  --json          write JSON\n"
         "  --library=FILE  examine this libmarkus, instead of the command's own\n\n"
         "The exit status is 0 if markus works here, 1 if it does not or an option is bad,\n"
         "and 2 on an error.");
}

/* What a probe printed for `name`. The result lasts until the next call. */
static const char *answer(const char *lines, const char *name)
{
    static char value[VALUE_MAX];
    size_t length = strlen(name);
    for (const char *line = lines; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (text_starts_with(line, name) && line[length] == '=') {
            line += length + 1;
            snprintf(value, sizeof value, "%.*s", (int)strcspn(line, "\n"), line);
            return value;
        }
    }
    return "unknown";
}

static bool answer_is(const char *lines, const char *name, const char *expected)
{
    return strcmp(answer(lines, name), expected) == 0;
}

static char *run_probe(const char *self)
{
    int status;
    char *lines = child_capture_all((const char *[]){self, "doctor", PROBE_FLAG, NULL}, &status);
    if (!lines)
        fail("cannot run %s: %s", self, strerror(errno));
    if (WIFSIGNALED(status))
        warning("the test program was killed: %s", strsignal(WTERMSIG(status)));
    return lines;
}

static const char *find_problem(const char *with)
{
    if (answer_is(with, "attack", "unknown"))
        return "the test program did not finish";
    if (!answer_is(with, "active", "yes"))
        return "the library does not serve malloc";
    if (!answer_is(with, "attack", "prevented"))
        return "a block was reused while a pointer to it remained";
    if (!answer_is(with, "reclaimed", "yes"))
        return "audits release no memory";
    return NULL;
}

static char *find_notes(const struct diagnosis *diagnosis)
{
    char *notes = text_format("%s", diagnosis->mistakes.notes);
    SCOPED char *copy = text_format("%s", diagnosis->with);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        if (!*line || line[strspn(line, "abcdefghijklmnopqrstuvwxyz_")] == '=')
            continue;
        line += text_starts_with(line, "markus: ") ? strlen("markus: ") : 0;
        if (!strstr(diagnosis->mistakes.messages, line) && !strstr(line, "the file is ignored"))
            text_append(&notes, "%s\n", line);
    }
    return notes;
}

static struct diagnosis diagnose(const char *chosen)
{
    struct diagnosis diagnosis = {.library = library_find(chosen), .mistakes = mistakes_find()};
    SCOPED char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        fail("cannot find this command through /proc: %s", strerror(errno));
    uname(&diagnosis.system);

    flags_export("stats", "0"); /* which would pass for a note */
    library_preload(diagnosis.library);
    diagnosis.with = run_probe(self);
    diagnosis.problem = find_problem(diagnosis.with);
    diagnosis.notes = find_notes(&diagnosis);
    if (!diagnosis.problem && *diagnosis.mistakes.messages)
        diagnosis.problem = bad_options;

    /* The exclusion covers a library that is preloaded for the whole system. */
    unsetenv("LD_PRELOAD");
    flags_export("exclude", path_name(self));
    diagnosis.without = run_probe(self);
    return diagnosis;
}

static const char *attack_in_words(const char *lines)
{
    if (answer_is(lines, "attack", "succeeded"))
        return "exploited: the dangling pointer read forged data";
    if (answer_is(lines, "attack", "prevented"))
        return "prevented: the freed block was not reused";
    return "unknown";
}

static void print_row(const char *label, const char *value)
{
    printf("%-18s %s\n", label, value);
}

static void print_rows(const char *label, const char *lines)
{
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1)
        printf("%-18s %.*s\n", label, (int)(end - lines), lines);
}

static void write_lines(struct json *json, const char *key, const char *lines)
{
    json_open(json, key, '[');
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
        SCOPED char *line = text_format("%.*s", (int)(end - lines), lines);
        json_text(json, NULL, line);
    }
    json_close(json, ']');
}

static void print_text(const struct diagnosis *diagnosis)
{
    SCOPED char *system =
        text_format("Linux %s on %s, glibc %s, %d KiB pages", diagnosis->system.release,
                    diagnosis->system.machine, gnu_get_libc_version(), getpagesize() / 1024);
    print_row("system", system);
    print_row("library", diagnosis->library);
    print_row("version", answer(diagnosis->with, "version"));
    for (size_t i = 0; i < COUNT_OF(features); i++)
        print_row(features[i].label, answer(diagnosis->with, features[i].name));
    print_rows("configuration", diagnosis->mistakes.files);
    print_rows("note", diagnosis->notes);
    print_rows("mistake", diagnosis->mistakes.messages);
    puts("\nA use-after-free:");
    print_row("  without markus", attack_in_words(diagnosis->without));
    print_row("  with markus", attack_in_words(diagnosis->with));
    if (diagnosis->problem == bad_options)
        printf("\nmarkus would work here, but %s.\n", bad_options);
    else if (diagnosis->problem)
        printf("\nmarkus does not work here: %s.\n", diagnosis->problem);
    else
        puts("\nmarkus works here.");
}

static void print_json(const struct diagnosis *diagnosis)
{
    struct json json = json_begin(WRITER_TO(stdout), JSON_INDENTED);
    json_bool(&json, "works", !diagnosis->problem);
    json_text(&json, "problem", diagnosis->problem);
    json_text(&json, "library", diagnosis->library);
    json_text(&json, "version", answer(diagnosis->with, "version"));
    json_text(&json, "linux", diagnosis->system.release);
    json_text(&json, "machine", diagnosis->system.machine);
    json_text(&json, "glibc", gnu_get_libc_version());
    json_number(&json, "page_size", (uint64_t)getpagesize());
    json_open(&json, "features", '{');
    for (size_t i = 0; i < COUNT_OF(features); i++)
        json_text(&json, features[i].name, answer(diagnosis->with, features[i].name));
    json_close(&json, '}');
    write_lines(&json, "configuration", diagnosis->mistakes.files);
    write_lines(&json, "notes", diagnosis->notes);
    write_lines(&json, "mistakes", diagnosis->mistakes.messages);
    json_open(&json, "attack", '{');
    json_text(&json, "without", answer(diagnosis->without, "attack"));
    json_text(&json, "with", answer(diagnosis->with, "attack"));
    json_close(&json, '}');
    json_end(&json);
}

int command_doctor(char **arguments)
{
    bool json = false;
    const char *chosen = NULL;
    for (; *arguments; arguments++) {
        const char *value;
        if (strcmp(*arguments, PROBE_FLAG) == 0) {
            probe_run();
            return 0;
        }
        if (strcmp(*arguments, "--json") == 0)
            json = true;
        else if ((value = flag_value(&arguments, "--library")))
            chosen = value;
        else
            flag_fallback(*arguments, "markus doctor", print_help);
    }

    struct diagnosis diagnosis = diagnose(chosen);
    (json ? print_json : print_text)(&diagnosis);
    return diagnosis.problem ? 1 : 0;
}
