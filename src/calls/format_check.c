#include "calls/format_check.h"

#include "calls/operands.h"

#include <limits.h>
#include <stdlib.h>
#include <wchar.h>

/* Later arguments go unchecked. */
enum { MOST_ARGUMENTS = 64 };

enum passed_as { PASSED_UNKNOWN, PASSED_WORD, PASSED_DOUBLE, PASSED_LONG_DOUBLE };

struct cursor {
    const char *at;
    size_t unit;
    unsigned last_argument; /* they count from 1, and 0 is none */
};

struct conversion {
    wchar_t letter;
    unsigned argument, width_argument, precision_argument;
    size_t precision;    /* SIZE_MAX if none is written out */
    size_t integer_size; /* by the length modifier */
    bool long_double;
};

static wchar_t peek(const struct cursor *cursor)
{
    return cursor->unit == 1 ? (unsigned char)*cursor->at : *(const wchar_t *)cursor->at;
}

static bool skip(struct cursor *cursor, wchar_t expected)
{
    bool found = peek(cursor) == expected;
    cursor->at += found ? cursor->unit : 0;
    return found;
}

static size_t read_number(struct cursor *cursor)
{
    size_t number = 0;
    for (; peek(cursor) >= '0' && peek(cursor) <= '9'; cursor->at += cursor->unit)
        number = number * 10 + (size_t)(peek(cursor) - '0');
    return number;
}

/* Reads "3$". Returns 0 if there is no such thing. */
static unsigned read_position(struct cursor *cursor)
{
    const char *start = cursor->at;
    size_t position = read_number(cursor);
    if (position && skip(cursor, '$'))
        return (unsigned)min_size(position, MOST_ARGUMENTS + 1);
    cursor->at = start;
    return 0;
}

static unsigned read_starred_argument(struct cursor *cursor)
{
    if (!skip(cursor, '*'))
        return 0;
    unsigned position = read_position(cursor);
    return position ? position : ++cursor->last_argument;
}

/* What follows the w of "%w32d" or "%wf32d". */
static size_t read_exact_size(struct cursor *cursor)
{
    bool fast = skip(cursor, 'f');
    size_t size = read_number(cursor) / CHAR_BIT;
    return fast && size > 1 ? sizeof(int_fast16_t) : size;
}

static void read_length_modifier(struct cursor *cursor, struct conversion *conversion)
{
    conversion->integer_size = sizeof(long);
    if (skip(cursor, 'h'))
        conversion->integer_size = skip(cursor, 'h') ? sizeof(char) : sizeof(short);
    else if (skip(cursor, 'l'))
        conversion->long_double = skip(cursor, 'l');
    else if (skip(cursor, 'L') || skip(cursor, 'q'))
        conversion->long_double = true;
    else if (skip(cursor, 'w'))
        conversion->integer_size = read_exact_size(cursor);
    else if (!skip(cursor, 'z') && !skip(cursor, 'Z') && !skip(cursor, 'j') && !skip(cursor, 't'))
        conversion->integer_size = sizeof(int);
}

static bool is_one_of(const char *letters, wchar_t letter)
{
    while (*letters && *letters != letter)
        letters++;
    return *letters;
}

static enum passed_as passing_of(const struct conversion *conversion)
{
    if (is_one_of("sdcxupinoXbBCS", conversion->letter))
        return PASSED_WORD;
    if (is_one_of("gfeaGFEA", conversion->letter))
        return conversion->long_double ? PASSED_LONG_DOUBLE : PASSED_DOUBLE;
    return PASSED_UNKNOWN;
}

/* Returns false at the end, or at something that it does not know. */
static bool read_conversion(struct cursor *cursor, struct conversion *conversion)
{
    while (peek(cursor) && !skip(cursor, '%'))
        cursor->at += cursor->unit;
    *conversion = (struct conversion){.argument = read_position(cursor), .precision = SIZE_MAX};
    while (skip(cursor, '-') || skip(cursor, '+') || skip(cursor, ' ') || skip(cursor, '#') ||
           skip(cursor, '0') || skip(cursor, '\'') || skip(cursor, 'I'))
        continue;
    conversion->width_argument = read_starred_argument(cursor);
    read_number(cursor);
    if (skip(cursor, '.') && !(conversion->precision_argument = read_starred_argument(cursor)))
        conversion->precision = read_number(cursor);
    read_length_modifier(cursor, conversion);
    conversion->letter = peek(cursor);
    if (skip(cursor, '%') || skip(cursor, 'm')) {
        conversion->argument = 0;
        return true;
    }
    if (!conversion->letter || !passing_of(conversion))
        return false;
    cursor->at += cursor->unit;
    conversion->argument = conversion->argument ? conversion->argument : ++cursor->last_argument;
    return true;
}

/* `most` counts characters of the output, which are `unit` bytes each. */
static void check_text(const void *text, bool wide, size_t most, size_t unit)
{
    if (!check_is_needed(text))
        return;
    if (wide && unit == 1 && most != SIZE_MAX) /* each may give several */
        most = (most + MB_CUR_MAX - 1) / MB_CUR_MAX;
    size_t length = text_length(text, wide ? sizeof(wchar_t) : 1, most);
    check_range(text, min_size(length + 1, most) * (wide ? sizeof(wchar_t) : 1), false);
}

static void check_conversion(const struct conversion *conversion, const uintptr_t *words,
                             size_t unit)
{
    void *pointer = (void *)words[conversion->argument];
    int starred = conversion->precision_argument ? (int)words[conversion->precision_argument] : -1;
    if (conversion->letter == 's' || conversion->letter == 'S')
        check_text(pointer, conversion->letter == 'S' || conversion->integer_size == sizeof(long),
                   starred >= 0 ? (size_t)starred : conversion->precision, unit);
    else if (conversion->letter == 'n' && check_is_needed(pointer))
        check_range(pointer, conversion->integer_size, true);
}

/* Reads the arguments up to the first whose type is unknown, and returns that one's number. */
static unsigned read_words(const uint8_t *passing, va_list arguments, uintptr_t *words)
{
    va_list rest;
    va_copy(rest, arguments);
    unsigned number = 1;
    for (; number <= MOST_ARGUMENTS && passing[number]; number++) {
        words[number] = 0;
        if (passing[number] == PASSED_WORD)
            words[number] = va_arg(rest, uintptr_t);
        else if (passing[number] == PASSED_DOUBLE) /* NOLINTNEXTLINE(bugprone-branch-clone) */
            (void)va_arg(rest, double);
        else
            (void)va_arg(rest, long double);
    }
    va_end(rest);
    return number;
}

void markus_check_format(const void *format, size_t unit, va_list arguments)
{
    if (!format || !library.protections)
        return;
    check_text(format, unit != 1, SIZE_MAX, unit);

    /* Two passes, since "%2$s" can come before the type of the first argument is known. */
    uint8_t passing[MOST_ARGUMENTS + 2] = {0};
    struct conversion conversion;
    bool any_pointer = false;
    for (struct cursor cursor = {format, unit, 0}; read_conversion(&cursor, &conversion);) {
        passing[min_size(conversion.width_argument, MOST_ARGUMENTS + 1)] = PASSED_WORD;
        passing[min_size(conversion.precision_argument, MOST_ARGUMENTS + 1)] = PASSED_WORD;
        passing[min_size(conversion.argument, MOST_ARGUMENTS + 1)] = passing_of(&conversion);
        any_pointer |= is_one_of("sSn", conversion.letter);
    }
    if (!any_pointer)
        return;
    uintptr_t words[MOST_ARGUMENTS + 1] = {0};
    unsigned unread = read_words(passing, arguments, words);
    for (struct cursor cursor = {format, unit, 0}; read_conversion(&cursor, &conversion);)
        if (conversion.argument < unread && conversion.precision_argument < unread)
            check_conversion(&conversion, words, unit);
}
