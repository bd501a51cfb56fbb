/* markus enable and disable: protect a launcher, a service or a session at every start. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "common/child.h"
#include "common/flags.h"
#include "common/library.h"
#include "common/support.h"
#include "format/spelling.h"
#include "kinds.h"
#include "scope.h"

#define COMMON_HELP                                                                \
    "  --session    everything that you start after logging in\n" SCOPE_FLAGS_HELP \
    "  --dry-run    say what would be written, and write nothing\n"                \
    "  --no-reload  do not have systemd read its units again\n"

struct order {
    struct scope scope;
    bool session, all, dry_run, no_reload;
    char **names;
    size_t name_count;
};

static void print_enable_help(void)
{
    puts("Usage: markus enable [OPTION...] NAME...\n"
         "       markus enable [OPTION...] --session\n"
         "Protect a desktop launcher or a systemd service, from its next start on. NAME is\n"
         "such as firefox-esr or nginx; add .desktop or .service where both exist.\n\n" COMMON_HELP
         "\nOptions of the library, which markus.conf can also give:");
    flags_print_help();
}

static void print_disable_help(void)
{
    puts("Usage: markus disable [OPTION...] NAME...\n"
         "       markus disable [OPTION...] --session | --all\n"
         "Undo 'markus enable', and keep whatever you have edited since.\n\n"
         "  --all        all that is yours; with --system, all the system's units\n" COMMON_HELP);
}

static struct order read_order(char **arguments, bool enabling)
{
    const char *command = enabling ? "markus enable" : "markus disable";
    struct order order = {0};
    for (; *arguments; arguments++) {
        if (**arguments != '-')
            *ARRAY_APPEND(order.names, order.name_count) = *arguments;
        else if (strcmp(*arguments, "--session") == 0)
            order.session = true;
        else if (strcmp(*arguments, "--dry-run") == 0)
            order.dry_run = true;
        else if (strcmp(*arguments, "--no-reload") == 0)
            order.no_reload = true;
        else if (!enabling && strcmp(*arguments, "--all") == 0)
            order.all = true;
        else if (!scope_take_flag(&arguments, &order.scope) &&
                 !(enabling && flags_take(&arguments)))
            flag_fallback(*arguments, command, enabling ? print_enable_help : print_disable_help);
    }
    if (order.session && order.scope.system)
        fail("a session is one user's; markus never protects the whole system at once");
    if (order.scope.system && !order.name_count && enabling)
        fail("name a unit; markus never protects the whole system at once");
    if (!order.name_count && !order.session && !order.all)
        fail("no launcher or unit given, nor --session; see '%s --help'", command);
    return order;
}

/* A name that is close to `typed`, or NULL. */
static const char *similar_name(const struct targets *targets, const char *typed)
{
    struct guess guess = {.typed = typed, .length = strlen(typed)};
    for (size_t i = 0; i < targets->count; i++) {
        guess_consider(&guess, target_stem(&targets->each[i]));
        guess_consider(&guess, targets->each[i].name);
    }
    return guess.best;
}

static bool is_exactly(const struct target *target, const char *typed)
{
    if (!strchr(typed, '/'))
        return strcmp(target->name, typed) == 0;
    SCOPED char *named = path_resolve(typed), *source = path_resolve(target->source);
    return named && source && strcmp(named, source) == 0;
}

static const struct target *choose_by(bool (*matches)(const struct target *, const char *),
                                      const struct targets *targets, const char *typed,
                                      const char *verb)
{
    const struct target *chosen = NULL;
    char *choices = NULL;
    size_t count = 0;
    for (size_t i = 0; i < targets->count; i++) {
        if (!matches(&targets->each[i], typed))
            continue;
        chosen = &targets->each[i];
        text_append(&choices, "\n  %smarkus %s %s", sudo_prefix(), verb,
                    target_in_arguments(chosen));
        count++;
    }
    if (count > 1)
        fail("'%s' names several things; use one of%s", typed, choices);
    return chosen;
}

/* The one target that `typed` means, or NULL if there is none. */
static const struct target *choose(const struct targets *targets, const char *typed,
                                   const char *verb)
{
    const struct target *exact = choose_by(is_exactly, targets, typed, verb);
    return exact ? exact : choose_by(target_is_called, targets, typed, verb);
}

static struct target find_target(const struct order *order, const char *typed)
{
    struct targets targets = scope_targets(order->scope, typed);
    const struct target *target = choose(&targets, typed, "enable");
    if (target)
        return target->kind == LAUNCHER ? *target : unit_resolve(*target);
    const char *similar = similar_name(&targets, path_name(typed));
    if (strchr(typed, '/') && text_ends_with(typed, ".desktop"))
        fail("%s is not a launcher that your menu uses; copy it to %s/applications", typed,
             folder_of_data());
    if (similar)
        fail("there is no launcher or service '%s'; did you mean %s?", typed, similar);
    fail("there is no launcher or service '%s'; 'markus run' protects a single command, and "
         "--session all that you start",
         typed);
}

/* Three syntaxes would each need their own quoting, and markus.conf can hold anything. */
static char *plain_or_fail(char *text, const char *allowed, const char *advice)
{
    for (const char *at = text; *at; at++)
        if (isascii(*at) && !isalnum(*at) && !strchr("/._-+@", *at) && !strchr(allowed, *at))
            fail("cannot write '%s', because of the '%c' in it; %s", text, *at, advice);
    return text;
}

static struct request make_request(void)
{
    static const char move[] = "install markus in another folder";
    const char *options = getenv("MARKUS_OPTIONS");
    char *command = path_resolve("/proc/self/exe");
    if (!command || strcmp(path_name(command), "markus") != 0)
        fail("cannot find this command under its own name through /proc");
    struct request request = {
        .command = plain_or_fail(command, "", move),
        .library = plain_or_fail(library_find(NULL), "", move),
        .options = plain_or_fail(text_format("%s", options ? options : ""), "=,:%",
                                 "put that option in markus.conf"),
    };
    unsetenv("MARKUS_OPTIONS");
    return request;
}

static bool is_unit(const struct target *target)
{
    return target->kind == USER_UNIT || target->kind == SYSTEM_UNIT;
}

/* Returns false if that failed. */
static bool reload_systemd(const struct order *order, enum kind kind)
{
    if (order->no_reload || *target_root)
        return true;
    const char *scope = kind == USER_UNIT ? "--user" : "--system";
    int status;
    const char *said =
        child_capture_all((const char *[]){"systemctl", scope, "daemon-reload", NULL}, &status);
    if (said && !status)
        return true;
    said = said ? said : strerror(errno);
    fflush(stdout);
    warning("'systemctl %s daemon-reload' failed: %.*s", scope, (int)strcspn(said, "\n"), said);
    return false;
}

/* The target, and the units that go with it. */
static struct targets with_members(struct target target)
{
    struct targets all = {0};
    targets_add(&all, target);
    if (is_unit(&target))
        unit_add_members(target, &all);
    return all;
}

static void say_what_follows(const struct target *target)
{
    const char *rivals = target->kind == LAUNCHER ? launcher_rivals(target)
                         : is_unit(target)        ? unit_rivals(target)
                                                  : NULL;
    if (target->kind == LAUNCHER)
        puts("If it is running, quit it first: a new window may join the old process.");
    if (rivals)
        printf("These start the same program, and are not enabled:\n%s", rivals);
    if (!*target_root)
        printf("To see whether its processes are protected: %smarkus status\n", sudo_prefix());
    printf("To undo this: %smarkus disable %s\n", sudo_prefix(), target_in_arguments(target));
}

/* Makes the changes, and says when they will be felt. */
static void carry_out(const struct order *order, const struct target *target,
                      const struct changes *changes, bool enabling)
{
    const char *name = target->kind == SESSION ? "Your session" : target->name;
    const char *when = target->kind == SESSION ? "your next login" : "its next start";
    const char *condition = changes->condition;
    if (!changes_make(changes, order->dry_run)) {
        printf("%s is enabled already, with these options.\n", name);
        return;
    }
    if (order->dry_run)
        return;
    if (is_unit(target) && !reload_systemd(order, target->kind))
        condition = condition ? condition : "systemd reads its units again, and starts it";
    if (enabling && condition)
        printf("%s is enabled, but that has an effect only if %s.\n", name, condition);
    else
        printf("%s %s from %s.\n", name, enabling ? "is protected" : "runs without markus", when);
    if (is_unit(target) && !*target_root)
        printf("To restart it now: %ssystemctl %stry-restart %s\n", sudo_prefix(),
               target->kind == USER_UNIT ? "--user " : "",
               text_for_shell(text_replace(name, "@.", "@*.")));
    if (enabling)
        say_what_follows(target);
}

static struct changes plan_or_fail(struct target target, const struct request *request)
{
    struct changes changes = {0};
    struct targets all = with_members(target);
    for (const struct target *each = all.each; each < all.each + all.count; each++) {
        const char *obstacle = (is_unit(each)            ? unit_plan
                                : each->kind == LAUNCHER ? launcher_plan
                                                         : session_plan)(each, request, &changes);
        if (obstacle)
            fail("cannot protect %s: %s", each->name, obstacle);
    }
    return changes;
}

int command_enable(char **arguments)
{
    unsetenv("MARKUS_OPTIONS"); /* so that only the flags are written */
    struct order order = read_order(arguments, true);
    struct request request = make_request();
    struct targets targets = {0};
    if (order.session)
        targets_add(&targets, (struct target){SESSION, text_format("session"), NULL});
    for (size_t i = 0; i < order.name_count; i++)
        targets_add(&targets, find_target(&order, order.names[i]));

    for (size_t i = 0; i < targets.count && !order.scope.user && *sudo_prefix(); i++)
        if (targets.each[i].kind != SYSTEM_UNIT)
            fail("a %s is each user's own: leave out sudo, or add --user if root's is meant",
                 kind_in_words(targets.each[i].kind));

    /* A refusal comes before the first change. Each plan then builds on the changes before it. */
    request.places = scope_places(order.scope);
    request.is_trial = true;
    for (size_t i = 0; i < targets.count; i++)
        plan_or_fail(targets.each[i], &request);
    request.is_trial = false;
    for (size_t i = 0; i < targets.count; i++) {
        request.places = scope_places(order.scope);
        struct changes changes = plan_or_fail(targets.each[i], &request);
        carry_out(&order, &targets.each[i], &changes, true);
    }
    return 0;
}

/* Returns false if `typed` exists, and is not enabled. */
static bool find_enabled(const struct order *order, const struct targets *enabled,
                         const char *typed, struct targets *chosen)
{
    const struct target *target = choose(enabled, path_name(typed), "disable");
    if (target) {
        targets_add(chosen, *target);
        return true;
    }
    struct targets all = scope_targets(order->scope, typed);
    bool exists = false;
    for (size_t i = 0; i < all.count; i++) {
        if (!target_is_called(&all.each[i], path_name(typed)))
            continue;
        exists = true;
        const char *real = all.each[i].kind == LAUNCHER ? NULL : unit_resolve(all.each[i]).name;
        if (real && (target = choose(enabled, real, "disable"))) {
            targets_add(chosen, *target);
            return true;
        }
    }
    const char *similar = similar_name(enabled, typed);
    if (!exists && similar)
        fail("'%s' is not enabled; did you mean %s?", typed, similar);
    if (!exists)
        fail("there is no launcher or service '%s'; see 'markus status'", typed);
    return false;
}

static void disable(const struct order *order, const struct target *target)
{
    struct places places = scope_places(order->scope);
    struct targets all = with_members(*target);
    struct changes changes = {0};
    const char *kept = NULL;
    /* Aids come last among the places, and must go before the folder that they share. */
    for (size_t i = places.count; i-- > 0;) {
        const struct place *place = &places.each[i];
        if (!targets_have(&all, &place->target))
            continue;
        *ARRAY_APPEND(changes.each, changes.count) = (struct change){
            .path = place->path,
            .text = place->without,
            .made = place->mark.made,
            .is_derived = place->is_aid,
        };
        if (place->mark.made && place->without && !place->is_aid)
            kept = place->path;
    }
    if (!changes.count) /* it went with its umbrella */
        return;
    carry_out(order, target, &changes, false);
    if (kept)
        printf("%s stays, because it has edits of your own.\n", kept);
}

int command_disable(char **arguments)
{
    struct order order = read_order(arguments, false);
    bool skips_system = order.all && !order.scope.system && !order.scope.user;
    order.scope.user |= skips_system;
    struct places places = scope_places(order.scope);
    struct targets enabled = {0}, chosen = {0};
    for (size_t i = 0; i < places.count; i++) {
        targets_add(&enabled, places.each[i].target);
        if (order.all || (order.session && places.each[i].target.kind == SESSION))
            targets_add(&chosen, places.each[i].target);
    }
    if ((order.all || order.session) && !chosen.count)
        puts(!order.all           ? "Your session is not enabled."
             : order.scope.system ? "None of the system's units is enabled."
                                  : "Nothing of yours is enabled.");
    for (size_t i = 0; i < order.name_count; i++)
        if (!find_enabled(&order, &enabled, order.names[i], &chosen))
            printf("%s is not enabled.\n", order.names[i]);
    for (size_t i = 0; i < chosen.count; i++)
        disable(&order, &chosen.each[i]);
    if (skips_system && scope_places((struct scope){.system = true}).count)
        puts("The system's units stay enabled. To undo those, run as root: "
             "markus disable --all --system");
    return 0;
}
