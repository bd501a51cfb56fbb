#include "option_table.h"

#include "protections.h"
#include "spelling.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { AT_START, ANYTIME };

const struct option_info option_table[OPTION_COUNT] = {
#define NUMBER(name, fallback, least, most, when, help) \
    {#name, fallback, NULL, help, least, most, OPTION_NUMBER, when},
#define SIZE(name, fallback, least, most, when, help) \
    {#name, fallback, NULL, help, least, most, OPTION_SIZE, when},
#define CHOICE(name, fallback, choices, when, help) \
    {#name, fallback, choices, help, 0, 0, OPTION_CHOICE, when},
#define TEXT(name, when, help) {#name, "", NULL, help, 0, 0, OPTION_TEXT, when},
#include "options.def"
};

static const char size_units[] = "kmgt";

static bool same_word(const char *word, size_t word_length, const char *text, size_t length)
{
    if (word_length != length)
        return false;
    for (size_t i = 0; i < length; i++)
        if (spelling_fold(text[i]) != word[i])
            return false;
    return true;
}

/* The position of `text` in "a|b|c", or -1. */
static int position_in(const char *words, const char *text, size_t length)
{
    for (int position = 0;; position++) {
        size_t word_length = strcspn(words, "|");
        if (same_word(words, word_length, text, length))
            return position;
        if (!words[word_length])
            return -1;
        words += word_length + 1;
    }
}

const struct option_info *option_find(const char *name, size_t length)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (same_word(option_table[i].name, strlen(option_table[i].name), name, length))
            return &option_table[i];
    return NULL;
}

const struct option_info *option_find_negated(const char *name, size_t length)
{
    const size_t prefix = strlen("no_");
    bool negated = length > prefix && same_word("no_", prefix, name, prefix);
    const struct option_info *option = negated ? option_find(name + prefix, length - prefix) : NULL;
    return option && option_is_switch(option) ? option : NULL;
}

const struct option_info *option_nearest(const char *name, size_t length)
{
    struct guess guess = {.typed = name, .length = length};
    for (size_t i = 0; i < OPTION_COUNT; i++)
        guess_consider(&guess, option_table[i].name);
    return guess.best ? option_find(guess.best, strlen(guess.best))
                      : option_find_negated(name, length);
}

bool option_is_switch(const struct option_info *option)
{
    return option->kind == OPTION_CHOICE && !strncmp(option->choices, "0|1", strlen("0|1"));
}

static bool parse_choice(const char *choices, const char *text, size_t length, uint64_t *value)
{
    int position = position_in(choices, text, length);
    if (position < 0 && position_in("off|no|false", text, length) >= 0)
        position = position_in(choices, "0", 1);
    if (position < 0 && position_in("on|yes|true", text, length) >= 0)
        position = position_in(choices, "1", 1);
    *value = (uint64_t)position;
    return position >= 0;
}

/* Appends digits to *value, and returns how many there were. */
static size_t parse_digits(const char *text, size_t length, __uint128_t *value)
{
    size_t at = 0;
    for (; at < length && text[at] >= '0' && text[at] <= '9' && *value <= UINT64_MAX; at++)
        *value = *value * 10 + (unsigned)(text[at] - '0');
    return at;
}

static bool parse_number(bool has_unit, const char *text, size_t length, uint64_t *value)
{
    __uint128_t number = 0;
    size_t at = parse_digits(text, length, &number), decimals = 0;
    bool has_point = has_unit && at < length && text[at] == '.';
    if (has_point) {
        decimals = parse_digits(text + at + 1, length - at - 1, &number);
        at += 1 + decimals;
    }
    if (has_point ? !decimals : !at)
        return false;

    while (has_unit && at < length && text[at] == ' ')
        at++;
    const char *unit =
        has_unit && at < length && text[at] ? strchr(size_units, spelling_fold(text[at])) : NULL;
    at += unit != NULL;
    /* Without a unit, "1.500" may mean either of two things. */
    if ((has_point && !unit) || position_in(unit       ? "|b|ib"
                                            : has_unit ? "|b"
                                                       : "",
                                            text + at, length - at) < 0)
        return false;
    number <<= unit ? 10 * (unit - size_units + 1) : 0;
    while (decimals--)
        number /= 10;
    *value = (uint64_t)number;
    return number <= UINT64_MAX;
}

bool option_parse(const struct option_info *option, const char *text, size_t length,
                  uint64_t *value)
{
    if (option->kind == OPTION_CHOICE)
        return parse_choice(option->choices, text, length, value);
    if (option == &option_table[OPT_protect] && protections_parse(text, length).unknown)
        return false;
    if (option->kind == OPTION_TEXT)
        return (*value = length) < OPTION_TEXT_BYTES;
    return parse_number(option->kind == OPTION_SIZE, text, length, value) &&
           *value >= option->least && *value <= option->most;
}

int option_format(const struct option_info *option, uint64_t value, char *text, size_t size)
{
    if (option->kind != OPTION_CHOICE)
        return snprintf(text, size, "%" PRIu64, value);
    const char *word = option->choices;
    for (; value && strchr(word, '|'); value--)
        word += strcspn(word, "|") + 1;
    return snprintf(text, size, "%.*s", (int)strcspn(word, "|"), word);
}

void option_describe(const struct option_info *option, char *text, size_t size)
{
    if (option->kind == OPTION_CHOICE)
        snprintf(text, size, "%s", option->choices);
    else if (option == &option_table[OPT_protect])
        snprintf(text, size, "any of %s, or all",
                 protections_text(ALL_PROTECTIONS, (char[PROTECTIONS_TEXT_BYTES]){0}));
    else if (option->kind == OPTION_TEXT)
        snprintf(text, size, "text of at most %d bytes", OPTION_TEXT_BYTES - 1);
    else
        snprintf(text, size, "%s from %" PRIu64 " to %" PRIu64 "%s",
                 option->kind == OPTION_SIZE ? "a size" : "a whole number", option->least,
                 option->most,
                 option->kind == OPTION_SIZE ? " bytes (K, M or G may follow, as in 1.5G)" : "");
}
