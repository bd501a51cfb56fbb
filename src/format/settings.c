#include "settings.h"

#include "spelling.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define QUOTES "\"'"
#define WEAK_SEPARATORS ":;" BLANKS /* which a path or a list may also contain */
#define SEPARATORS "," WEAK_SEPARATORS

enum { QUOTED_BYTES = 60, MESSAGE_BYTES = 768, SHORTEST_SLIP = 6 };

struct words {
    const char *start;
    size_t length;
};

static const char *end_of(struct words words)
{
    return words.start + words.length;
}

static const char *skip(const char *at, const char *letters)
{
    return at + strspn(at, letters);
}

static bool is_among(char letter, const char *letters)
{
    return letter && strchr(letters, letter);
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static struct words word_at(const char *at)
{
    return (struct words){at, strcspn(at, "=" SEPARATORS QUOTES)};
}

static bool has_equals(struct words word)
{
    return *skip(end_of(word), BLANKS) == '=';
}

/* As flags are written, too. */
static struct words name_at(const char *at)
{
    return word_at(at[0] == '-' && at[1] == '-' ? at + 2 : at);
}

static bool is_valid(const struct option_info *option, struct words value)
{
    uint64_t unused;
    return option_parse(option, value.start, value.length, &unused);
}

/* How much of a mistake a message repeats. */
static int shown(struct words words)
{
    return words.length < QUOTED_BYTES ? (int)words.length : QUOTED_BYTES;
}

void settings_complain(struct settings_reader *reader, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    int used = 0;
    if (reader->file && reader->line)
        used = snprintf(message, sizeof message, "%.400s:%u: ", reader->file, reader->line);
    else if (reader->file)
        used = snprintf(message, sizeof message, "%.400s: ", reader->file);
    va_list values;
    va_start(values, format);
    vsnprintf(message + used, sizeof message - (size_t)used, format, values);
    va_end(values);
    if (reader->complain)
        reader->complain(message);
    if (++reader->mistakes == SETTINGS_MOST_MISTAKES)
        settings_complain(reader, "too many mistakes; the rest is ignored");
}

/* One letter away from a switch. Short names of programs come as near by chance. */
static bool is_slip(struct words word)
{
    struct guess guess = {.typed = word.start, .length = word.length};
    for (size_t i = 0; i < OPTION_COUNT && word.length >= SHORTEST_SLIP; i++)
        if (option_is_switch(&option_table[i]))
            guess_consider(&guess, option_table[i].name);
    return guess.best && guess.distance <= 1;
}

/* Whether a list has a further item at `at`, and not the next setting. */
static bool list_goes_on(const struct option_info *option, const char *at)
{
    at = skip(at, SEPARATORS QUOTES);
    struct words name = name_at(at);
    bool is_list = option == &option_table[OPT_exclude] || option == &option_table[OPT_protect];
    return is_list && *at && !has_equals(name) && !is_slip(name) &&
           !option_find(name.start, name.length) && !option_find_negated(name.start, name.length);
}

/* A text ends at a comma, or where "NAME=" follows for what is, or is nearly, an option. */
static struct words text_value(const struct option_info *option, const char *start)
{
    const char *end = start;
    for (; *end; end++) {
        if (!is_among(*end, SEPARATORS))
            continue;
        const char *next = skip(end, SEPARATORS);
        struct words name = name_at(next);
        if (memchr(end, ',', (size_t)(next - end))
                ? !list_goes_on(option, next)
                : !*next || (has_equals(name) && option_nearest(name.start, name.length)))
            break;
        end = next - 1;
    }
    start = skip(start, BLANKS);
    return (struct words){start, end > start ? (size_t)(end - start) : 0};
}

static struct words plain_value(const struct option_info *option, const char *at)
{
    struct words value = {skip(at, BLANKS), 0};
    if (value.start != at && has_equals(word_at(value.start)))
        return value;
    /* "1,5G" and "1 000" are one bad value, and not 1 with something left over. */
    const char *end = value.start + strcspn(value.start, SEPARATORS QUOTES);
    while (end > value.start && is_digit(end[-1]) && is_among(*end, ", '") && is_digit(end[1]))
        end += 1 + strcspn(end + 1, SEPARATORS QUOTES);
    value.length = (size_t)(end - value.start);

    struct words unit = word_at(skip(end, " "));
    struct words longer = {value.start, (size_t)(end_of(unit) - value.start)};
    bool continues = unit.length && !has_equals(unit) && option && option->kind == OPTION_SIZE &&
                     (is_valid(option, longer) || !option_nearest(unit.start, unit.length));
    return continues ? longer : value;
}

/* Leaves *at after the value. `option` is NULL for an unknown one. */
static struct words take_value(struct settings_reader *reader, const struct option_info *option,
                               const char **at)
{
    const char *first = skip(*at, BLANKS);
    const char *closing = is_among(*first, QUOTES) ? strchr(first + 1, *first) : NULL;
    if (closing && !list_goes_on(option, closing)) {
        *at = closing + 1;
        return (struct words){first + 1, (size_t)(closing - first - 1)};
    }
    bool is_text = option && option->kind == OPTION_TEXT;
    struct words value = is_text ? text_value(option, *at) : plain_value(option, *at);
    *at = end_of(value);

    struct words last = {*at, 0};
    while (last.start > value.start && !is_among(last.start[-1], WEAK_SEPARATORS))
        last.start--, last.length++;
    const struct option_info *other = option_find(last.start, last.length);
    if (is_text && last.start > value.start && other && option_is_switch(other))
        settings_complain(reader,
                          "'%s' is taken as part of the value of %s; write %s=1 to set it, or "
                          "else quote the value",
                          other->name, option->name, other->name);
    return value;
}

/* Whether a value follows a name without "=", as in "ratio 8" and "hardened: off". */
static bool value_follows(const struct option_info *option, const char *after_name)
{
    const char *next = skip(after_name, ": \t");
    struct words word = word_at(next);
    if (is_among(*next, QUOTES))
        return next != after_name;
    if (!word.length || has_equals(word))
        return false;
    if (!option)
        return is_digit(*next);
    return is_valid(option, word) || !option_nearest(word.start, word.length);
}

static void complain_of_name(struct settings_reader *reader, struct words name)
{
    const struct option_info *nearest = option_nearest(name.start, name.length);
    if (nearest)
        settings_complain(reader, "unknown option '%.*s' ignored; did you mean %s?", shown(name),
                          name.start, nearest->name);
    else
        settings_complain(reader, "unknown option '%.*s' ignored; 'markus options' lists them",
                          shown(name), name.start);
}

static void apply(struct settings_reader *reader, const struct option_info *option,
                  struct words value)
{
    if (!value.start || !is_valid(option, value)) {
        char valid[128];
        option_describe(option, valid, sizeof valid);
        settings_complain(reader, "bad value '%.*s' for option %s ignored; expected %s",
                          shown(value), value.start ? value.start : "", option->name, valid);
    } else if (reader->set) {
        reader->set(option, value.start, value.length);
    }
}

/* Returns where the setting ends. */
static const char *read_one(struct settings_reader *reader, const char *at)
{
    struct words name = name_at(at), value = {0};
    const struct option_info *option = option_find(name.start, name.length);
    at = end_of(name);
    if (has_equals(name) || value_follows(option, at)) {
        at = has_equals(name) ? strchr(at, '=') + 1 : skip(at, ": \t");
        value = take_value(reader, option, &at);
    } else if (option && option_is_switch(option)) {
        value = (struct words){"1", 1};
    } else if (!option && (option = option_find_negated(name.start, name.length))) {
        value = (struct words){"0", 1};
    }
    if (option)
        apply(reader, option, value);
    else
        complain_of_name(reader, name);
    return at;
}

void settings_read(struct settings_reader *reader, const char *text)
{
    while (text && reader->mistakes < SETTINGS_MOST_MISTAKES &&
           *(text = skip(text, SEPARATORS QUOTES)))
        text = read_one(reader, text);
}

bool settings_are_meant(const char *text)
{
    struct words name = name_at(skip(text, BLANKS));
    if (has_equals(name) || (is_slip(name) && !*skip(end_of(name), BLANKS)))
        return true;
    struct settings_reader trial = {0};
    settings_read(&trial, text);
    return !trial.mistakes;
}
