#include "apparmor.h"

#include <regex.h>
#include <string.h>
#include <sys/stat.h>

#include "common/support.h"
#include "common/wrappers.h"
#include "target.h"

#define FOLDER "/etc/apparmor.d"

enum { INCLUDES_DEEPEST = 8, READ = 1, MAP = 2 };

struct variable {
    char *name, *expression;
};

/* One file of profiles, with what it includes. */
struct reading {
    const char *subject, *library;
    struct variable *variables;
    size_t variable_count;
    int depth; /* of braces */
    bool inside, found;
    unsigned allowed, denied;
};

static struct variable *variable_named(const struct reading *reading, const char *name)
{
    for (size_t i = 0; i < reading->variable_count; i++)
        if (text_starts_with(name, reading->variables[i].name))
            return &reading->variables[i];
    return NULL;
}

static char *as_expression(const struct reading *reading, const char *glob)
{
    char *expression = text_format("%s", "");
    int braces = 0;
    for (const char *at = glob; *at; at++) {
        const struct variable *variable = *at == '@' ? variable_named(reading, at) : NULL;
        if (variable) {
            text_append(&expression, "(%s)", variable->expression);
            at += strlen(variable->name) - 1;
        } else if (*at == '*') {
            text_append(&expression, at[1] == '*' ? ".*" : "[^/]*");
            at += at[1] == '*';
        } else if (*at == '{' || *at == '}') {
            text_append(&expression, *at == '{' ? "(" : ")");
            braces += *at == '{' ? 1 : -1;
        } else if (*at == '?' || (*at == ',' && braces)) {
            text_append(&expression, *at == '?' ? "[^/]" : "|");
        } else {
            text_append(&expression, "%s%c", strchr(".+()|$", *at) ? "\\" : "", *at);
        }
    }
    return expression;
}

static bool matches(const struct reading *reading, const char *glob, const char *path)
{
    regex_t compiled;
    if (regcomp(&compiled, text_format("^(%s)$", as_expression(reading, glob)),
                REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool matched = regexec(&compiled, path, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matched;
}

/* "@{name} = value ...", or with "+=". */
static void read_variable(struct reading *reading, const char *line)
{
    struct variable *variable = variable_named(reading, line);
    if (!variable) {
        variable = ARRAY_APPEND(reading->variables, reading->variable_count);
        variable->name = text_format("%.*s", (int)strcspn(line, "}") + 1, line);
    }
    for (char **value = words_of(strchr(line, '=') + 1); *value; value++) {
        if (text_ends_with(*value, "/"))
            *strrchr(*value, '/') = '\0';
        if (!strstr(*value, variable->name))
            text_append(&variable->expression, "%s%s", variable->expression ? "|" : "",
                        as_expression(reading, *value));
    }
    text_append(&variable->expression, "%s", "");
}

/* "[profile] NAME [ATTACHMENT] [flags=(...)] {". */
static void read_heading(struct reading *reading, char **words, const char *line)
{
    words += strcmp(*words, "profile") == 0;
    const char *attachment = words[0] && words[1] && strchr("/@", *words[1]) ? words[1] : words[0];
    reading->inside = attachment && (strcmp(*words, reading->subject) == 0 ||
                                     matches(reading, attachment, reading->subject));
    reading->found |= reading->inside;
    const char *flags = strchr(line, '(');
    if (reading->inside && flags &&
        (strstr(flags, "complain") || strstr(flags, "unconfined") ||
         strstr(flags, "default_allow")))
        reading->allowed = READ | MAP;
}

static void read_rule(struct reading *reading, char **words)
{
    unsigned *rights = words_have(words, "deny") ? &reading->denied : &reading->allowed;
    while (*words && is_called(*words, "audit|allow|deny"))
        words++;
    if (*words && strcmp(*words, "file") == 0 && !*++words)
        *rights = READ | MAP;
    if (!words[0] || !words[1] || words[2])
        return;
    bool path_first = strchr("/@", *words[0]);
    const char *path = words[!path_first], *letters = words[path_first];
    if (strchr("/@", *path) && !letters[strspn(letters, "rwalkmixpPuUcC")] &&
        matches(reading, path, reading->library))
        *rights |= (strchr(letters, 'r') ? READ : 0) | (strchr(letters, 'm') ? MAP : 0);
}

static void read_file(struct reading *reading, const char *path, int nesting);

static void read_included(struct reading *reading, char **words, int nesting)
{
    while (words[1])
        words++;
    const char *name = *words + (**words == '<');
    char *path = text_format("%s%s%.*s", target_root, *name == '/' ? "" : FOLDER "/",
                             (int)strcspn(name, ">"), name);
    read_file(reading, path, nesting + 1);
    for (char **each = folder_list(path, "*"); *each; each++)
        read_file(reading, *each, nesting + 1);
}

static void read_file(struct reading *reading, const char *path, int nesting)
{
    char *text = nesting < INCLUDES_DEEPEST ? file_read(path) : NULL;
    for (char *line; (line = strsep(&text, "\n"));) {
        line += strspn(line, " \t");
        line += text_starts_with(line, "#include");
        line[strcspn(line, "#")] = '\0';
        char **words = words_of(text_trim_end(line, " \t\r,"));
        bool is_own = reading->inside && reading->depth == 1;
        if (!*words)
            continue;
        if (text_ends_with(line, "{")) {
            if (!reading->depth++)
                read_heading(reading, words, line);
        } else if (*line == '}') {
            reading->depth--;
        } else if (text_starts_with(line, "include") && (is_own || !reading->depth)) {
            read_included(reading, words, nesting);
        } else if (!reading->depth && *line == '@' && strchr(line, '=')) {
            read_variable(reading, line);
        } else if (is_own) {
            read_rule(reading, words);
        }
    }
}

/* AppArmor goes by the file behind any link. */
static const char *real_path(const char *path)
{
    char *real = *path == '/' ? path_resolve(text_format("%s%s", target_root, path)) : NULL;
    return real && text_starts_with(real, target_root) ? real + strlen(target_root) : path;
}

static bool is_switched_off(const char *name)
{
    struct stat status;
    return lstat(text_format("%s" FOLDER "/disable/%s", target_root, name), &status) == 0 ||
           lstat(text_format("%s" FOLDER "/force-complain/%s", target_root, name), &status) == 0;
}

const char *apparmor_obstacle(const char *subject, const char *library)
{
    const char *enabled = *target_root ? "Y" : file_read("/sys/module/apparmor/parameters/enabled");
    if (!enabled || *enabled != 'Y')
        return NULL;
    bool is_program = *subject == '/';
    library = real_path(library);
    for (char **path = folder_list(text_format("%s" FOLDER, target_root), "*"); *path; path++) {
        const char *name = path_name(*path);
        struct reading reading = {.subject = real_path(subject), .library = library};
        if (!is_called(name, "*.dpkg-*|*.rpm@(new|save)|*~"))
            read_file(&reading, *path, 0);
        if (!reading.found)
            continue;
        if ((reading.allowed & ~reading.denied) == (READ | MAP) || is_switched_off(name))
            return NULL;
        return text_format("%s%s puts it under AppArmor's profile " FOLDER "/%s, which refuses the "
                           "library; add the line '%s mr,' to " FOLDER "/local/%s and run "
                           "'apparmor_parser -r " FOLDER "/%s', or install markus in /usr",
                           is_program ? "running " : "AppArmorProfile=", subject, name, library,
                           name, name);
    }
    /* Nearly every profile includes the base abstraction, which allows these folders. */
    if (is_program || text_starts_with(library, "/usr/lib") || text_starts_with(library, "/lib"))
        return NULL;
    return text_format("it has AppArmorProfile=%s, which is not in " FOLDER " and may well refuse "
                       "%s; install markus in /usr",
                       subject, library);
}
