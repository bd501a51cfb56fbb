/* markus check: says whether running processes are protected. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bulletin.h"
#include "commands.h"
#include "common/program.h"
#include "common/support.h"
#include "format/json.h"
#include "process.h"

enum { STATUS_PROTECTED = 0, STATUS_UNPROTECTED = 1, STATUS_UNKNOWN = 2, NAME_COLUMN = 24 };

static const struct {
    const char *key, *words;
} states[] = {
    [PROTECTED] = {"protected", "protected"},
    [PARTLY_PROTECTED] = {"partly_protected", "partly protected"},
    [AUDITS_FAILING] = {"audits_failing", "audits failing"},
    [NOT_SERVING] = {"not_serving", "loaded but not serving"},
    [NOT_LOADED] = {"not_loaded", "not loaded"},
    [CANNOT_INSPECT] = {"cannot_inspect", "cannot inspect"},
};

struct finding {
    struct process process;
    int depth;
    struct inspection inspection;
    struct bulletin bulletin; /* empty without the right to read the process's memory */
    unsigned pools;           /* of its own, that it still uses */
    char *cause;              /* NULL if there is nothing to add */
};

struct survey {
    struct process *processes;
    size_t process_count;
    struct finding *findings;
    size_t finding_count;
    bool everything;     /* --all, which leaves out what it cannot inspect */
    size_t closed_count; /* how many those are */
};

static void print_help(void)
{
    puts("Usage: markus check [--json] PID|NAME...\n"
         "       markus check [--json] --all\n"
         "Say whether markus protects each process and all its descendants, and whether\n"
         "they are hardened.\n\n"
         "  --all   every process that you may inspect\n"
         "  --json  write JSON\n\n"
         "The exit status is 0 if all are protected, 1 if one is not or its audits keep\n"
         "failing, and 2 if that cannot be told.");
}

static char *find_cause(const struct finding *finding)
{
    pid_t pid = finding->process.pid;
    enum protection protection = finding->inspection.protection;
    if (protection == PROTECTED)
        return pools_in_words(finding->pools);
    if (protection == CANNOT_INSPECT)
        return text_format("%s; try as its owner, or as root", strerror(finding->inspection.error));
    if (protection == AUDITS_FAILING)
        return text_format("freed blocks stay safe, but their memory is not being reused");

    SCOPED char *executable = text_format("/proc/%d/exe", pid);
    const char *obstacle = program_obstacle(executable);
    if (obstacle)
        return text_format("it %s", obstacle);
    const struct entry *said = entries_find(&finding->bulletin.texts, "obstacle");
    if (said)
        return text_make_printable(text_format("%s", said->text));
    if (protection == PARTLY_PROTECTED)
        return text_format("Firefox's own allocator can still be reached");
    if (protection == NOT_SERVING)
        return text_format("it is excluded, or another malloc was loaded first");
    if (process_gained_privileges(pid))
        return text_format("it gained privileges, so the loader ignored LD_PRELOAD");
    return NULL;
}

static bool is_surveyed(const struct survey *survey, pid_t pid)
{
    for (size_t i = 0; i < survey->finding_count; i++)
        if (survey->findings[i].process.pid == pid)
            return true;
    return false;
}

/* Returns false if the process has no memory to protect. */
static bool survey_tree(struct survey *survey, const struct process *process, int depth)
{
    if (is_surveyed(survey, process->pid))
        return true;
    struct finding finding = {
        .process = *process, .depth = depth, .inspection = process_inspect(process->pid)};
    if (finding.inspection.protection == NO_MEMORY_MAP && !survey->everything)
        return false;
    if (finding.inspection.protection < CANNOT_INSPECT || !survey->everything) {
        if (finding.inspection.protection <= NOT_SERVING)
            bulletin_read(&finding.inspection, &finding.bulletin);
        if (finding.inspection.protection <= AUDITS_FAILING)
            finding.pools = pools_in_use(process->pid, finding.inspection.pools);
        finding.cause = find_cause(&finding);
        *ARRAY_APPEND(survey->findings, survey->finding_count) = finding;
        depth++;
    } else {
        survey->closed_count += finding.inspection.protection == CANNOT_INSPECT;
    }

    for (size_t i = 0; i < survey->process_count; i++) {
        const struct process *other = &survey->processes[i];
        if (other->parent == process->pid && other->pid != getpid())
            survey_tree(survey, other, depth);
    }
    return true;
}

static int overall_status(const struct survey *survey)
{
    int status = STATUS_PROTECTED;
    for (size_t i = 0; i < survey->finding_count; i++) {
        if (survey->findings[i].inspection.protection == CANNOT_INSPECT)
            status = STATUS_UNKNOWN;
        else if (survey->findings[i].inspection.protection != PROTECTED)
            return STATUS_UNPROTECTED;
    }
    return status;
}

static void print_text(const struct survey *survey)
{
    for (size_t i = 0; i < survey->finding_count; i++) {
        const struct finding *finding = &survey->findings[i];
        SCOPED char *name = text_format("%*s%s", 2 * finding->depth, "", finding->process.name);
        SCOPED char *flags = bulletin_flags_in_words(finding->inspection.flags);
        printf("%7d %-*s %s", finding->process.pid, NAME_COLUMN, text_make_printable(name),
               states[finding->inspection.protection].words);
        if (*flags)
            printf(" (%s)", flags);
        if (finding->cause)
            printf(": %s", finding->cause);
        putchar('\n');
    }
}

static void print_totals(const struct survey *survey)
{
    size_t count = 0;
    for (size_t i = 0; i < survey->finding_count; i++)
        count += survey->findings[i].inspection.protection == PROTECTED;
    printf("\nProtected: %zu of %zu processes.", count, survey->finding_count);
    if (survey->closed_count)
        printf(" Only root can inspect the other %zu.", survey->closed_count);
    putchar('\n');
}

static void print_json(const struct survey *survey)
{
    struct json json = json_begin(WRITER_TO(stdout), JSON_INDENTED);
    json_bool(&json, "protected", overall_status(survey) == STATUS_PROTECTED);
    if (survey->everything)
        json_number(&json, "left_out", survey->closed_count);
    json_open(&json, "processes", '[');
    for (size_t i = 0; i < survey->finding_count; i++) {
        const struct finding *finding = &survey->findings[i];
        json_open(&json, NULL, '{');
        json_number(&json, "pid", (uint64_t)finding->process.pid);
        json_number(&json, "parent", (uint64_t)finding->process.parent);
        json_text(&json, "name", finding->process.name);
        json_text(&json, "state", states[finding->inspection.protection].key);
        json_text(&json, "cause", finding->cause);
        pools_write_json(&json, finding->pools);
        bulletin_write_json(&json, finding->inspection.flags, &finding->bulletin);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_end(&json);
}

static bool has_parent_among(const struct process *process, const struct process *others,
                             size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (others[i].pid == process->parent)
            return true;
    return false;
}

/* Returns false if none of them has memory to protect. */
static bool survey_forest(struct survey *survey, const struct process *chosen, size_t count)
{
    bool any = false;
    for (size_t i = 0; i < count; i++)
        if (!has_parent_among(&chosen[i], chosen, count) &&
            (chosen[i].pid != getpid() || !survey->everything))
            any |= survey_tree(survey, &chosen[i], 0);
    return any;
}

int command_check(char **arguments)
{
    bool json = false;
    const char *named = NULL;
    struct survey survey = {0};
    for (char **argument = arguments; *argument; argument++) {
        if (strcmp(*argument, "--json") == 0)
            json = true;
        else if (strcmp(*argument, "--all") == 0)
            survey.everything = true;
        else if (**argument == '-')
            flag_fallback(*argument, "markus check", print_help);
        else
            named = *argument;
    }
    if (!named && !survey.everything)
        fail("no process id given, nor a name or --all; see 'markus check --help'");
    if (named && survey.everything)
        fail("give either --all or '%s', not both", named);

    survey.processes = process_list(&survey.process_count);
    if (survey.everything)
        survey_forest(&survey, survey.processes, survey.process_count);
    for (; *arguments; arguments++) {
        size_t count = 0;
        SCOPED struct process *chosen =
            **arguments == '-' ? NULL : process_choose(*arguments, &count);
        if (chosen && !survey_forest(&survey, chosen, count))
            fail("process %s has ended, or is part of the kernel", *arguments);
    }

    (json ? print_json : print_text)(&survey);
    if (survey.everything && !json)
        print_totals(&survey);
    return overall_status(&survey);
}
