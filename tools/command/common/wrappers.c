#include "wrappers.h"

#include <fnmatch.h>
#include <string.h>

#include "program.h"
#include "support.h"

#define BLANKS " \t\r\n"
#define SHELLS "sh|bash|dash|zsh|ksh"
#define PRELOAD "LD_PRELOAD"

char *word_take(char **text, char literal_quote)
{
    char *word = *text + strspn(*text, BLANKS), *at = word, *end = word, quote = '\0';
    if (!*word)
        return NULL;
    for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == '\\' && at[1] && !(quote && quote == literal_quote))
            *end++ = *++at;
        else if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = (char)(quote ? '\0' : *at);
        else
            *end++ = *at;
    }
    *text = at + (*at != '\0');
    *end = '\0';
    return word;
}

char **words_of(const char *text)
{
    char **words = NULL, *rest = text_format("%s", text);
    size_t count = 0;
    while ((*ARRAY_APPEND(words, count) = word_take(&rest, '\'')))
        continue;
    return words;
}

bool words_have(char *const *words, const char *word)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

bool is_called(const char *path, const char *names)
{
    SCOPED char *pattern = text_format("@(%s)", names);
    return fnmatch(pattern, path_name(path), FNM_EXTMATCH) == 0;
}

bool is_interpreter(const char *path)
{
    return is_called(path, "@(" SHELLS "|env|python|pypy|perl|ruby|php|lua|node|java|mono|dotnet|"
                           "gjs|guile|tclsh|wish|wine|electron)*([-.0-9])");
}

static bool replaces_preload(const char *word)
{
    return text_starts_with(word, PRELOAD "=") && !strstr(word + 1, PRELOAD) &&
           !strstr(word, "libmarkus");
}

/* Passes options, their values and assignments by. */
static struct wrapping after_settings(char **word, bool is_env)
{
    struct wrapping wrapping = {0};
    bool restores = false;
    for (; *word && (strchr("-0123456789", **word) || strchr(*word, '=')); word++) {
        if (is_env && word[1] && is_called(*word, "-u|--unset|-C|--chdir"))
            wrapping.drops_preload |= strcmp(*++word, PRELOAD) == 0;
        else if (is_env && is_called(*word, "-|-i|--ignore-environment|@(-u|--unset=)" PRELOAD))
            wrapping.drops_preload = true;
        wrapping.drops_preload |= replaces_preload(*word);
        restores |= strstr(*word, "libmarkus") != NULL;
    }
    wrapping.drops_preload &= !restores;
    wrapping.command = *word && !strpbrk(*word, "$`") ? word : NULL;
    return wrapping;
}

/* A script hands over to its only command, or to the one that it ends with, after "exec". */
static struct wrapping read_script(char *text)
{
    bool may_keep = strstr(text, "$" PRELOAD) || strstr(text, "${" PRELOAD), drops = false;
    char **last = NULL;
    size_t count = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        bool is_conditional = strchr(" \t", *line);
        line[strcspn(line, "#")] = '\0';
        for (char *statement; (statement = strsep(&line, ";&|"));) {
            char **words = words_of(statement);
            if (!*words || is_called(*words, "fi|esac|}"))
                continue;
            last = words;
            count++;
            words += words[1] && strcmp(*words, "export") == 0;
            drops |=
                !is_conditional && ((replaces_preload(*words) && !words[1]) ||
                                    (strcmp(*words, "unset") == 0 && words_have(words, PRELOAD)));
        }
    }
    struct wrapping wrapping = last ? after_settings(last, false) : (struct wrapping){0};
    if (wrapping.command && strcmp(*wrapping.command, "exec") == 0)
        wrapping.command = after_settings(wrapping.command + 1, false).command;
    else if (count > 1)
        wrapping = (struct wrapping){0};
    wrapping.drops_preload |= drops && !may_keep;
    return wrapping;
}

struct wrapping wrapper_open(char **command, const char *file)
{
    if (is_called(*command, "env|nice|nohup|setsid|ionice|chrt|stdbuf"))
        return after_settings(command + 1, is_called(*command, "env"));
    if (is_called(*command, SHELLS) && command[1] && is_called(command[1], "-*c") && command[2])
        return read_script(text_format("%s", command[2]));
    const char *interpreter = file ? program_interpreter(file) : NULL;
    char *text = interpreter && is_called(interpreter, SHELLS) ? file_read(file) : NULL;
    return text ? read_script(text) : (struct wrapping){0};
}
