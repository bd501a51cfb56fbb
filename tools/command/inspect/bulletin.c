#include "bulletin.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/support.h"
#include "format/option_table.h"

enum { NAMES_MAX = 64 << 10, TEXT_MAX = 4096, CHUNK_BYTES = 64 << 10 };

#define FLAG_ROW(name, words) {#name, words},
static const struct {
    const char *name, *words;
} flag_table[] = {BULLETIN_FLAGS(FLAG_ROW)};

/* The number of bytes read, which is short where the mapping ends. */
static size_t peek(int memory, const void *address, void *into, size_t size)
{
    ssize_t length = pread(memory, into, size, (off_t)(uintptr_t)address);
    return length < 0 ? 0 : (size_t)length;
}

static uint64_t peek_word(int memory, const void *array, size_t index)
{
    uint64_t word = 0;
    peek(memory, (const void *)((uintptr_t)array + index * sizeof word), &word, sizeof word);
    return word;
}

static char *peek_text(int memory, const void *address, size_t most)
{
    static char text[NAMES_MAX + 1];
    text[peek(memory, address, text, most)] = '\0';
    return text_format("%s", text);
}

static bool find_in(int memory, struct span span, struct bulletin_record *record)
{
    /* Chunks overlap, so that a record lies whole in one of them. */
    static char chunk[CHUNK_BYTES + sizeof *record];
    for (uintptr_t start = span.start; start < span.end; start += CHUNK_BYTES) {
        size_t length = peek(memory, (const void *)start, chunk, sizeof chunk);
        for (size_t at = 0; at + sizeof *record <= length; at += sizeof(uint64_t)) {
            if (memcmp(chunk + at, BULLETIN_MAGIC, sizeof BULLETIN_MAGIC) != 0)
                continue;
            memcpy(record, chunk + at, sizeof *record);
            if ((uintptr_t)record->self == start + at &&
                (record->began_ns || record->version != BULLETIN_VERSION))
                return true;
        }
    }
    return false;
}

static bool find_record(int memory, const struct inspection *inspection,
                        struct bulletin_record *record)
{
    /* A library of another name, or the archive, may be in any module. */
    if (find_in(memory, inspection->library_data, record))
        return true;
    struct spans spans = process_data_spans(inspection);
    bool found = false;
    for (size_t i = 0; i < spans.count && !found; i++)
        found = find_in(memory, spans.each[i], record);
    free(spans.each);
    return found;
}

struct entry *entries_find(const struct entries *entries, const char *name)
{
    for_each_entry (entry, entries)
        if (strcmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

/* The debugging heap keeps its totals in the counters, which are otherwise 0. */
static void add_to_statistic(struct bulletin *bulletin, const char *name, uint64_t value)
{
    struct entry *statistic = entries_find(&bulletin->statistics, name);
    if (statistic)
        statistic->number += value;
}

static void read_heap(int memory, const struct bulletin_heap *heap, struct bulletin *bulletin)
{
    /* In this order, each total is at least as recent as the one that is taken from it. */
    uint64_t released = peek_word(memory, heap->released, 0);
    uint64_t freed =
        peek_word(memory, heap->freed_resident, 0) + peek_word(memory, heap->freed_unmapped, 0);
    uint64_t allocated = peek_word(memory, heap->allocated, 0);
    uint64_t unmapped = peek_word(memory, heap->unmapped, 0);
    /* Threads report their frees in batches, and an audit counts blocks that they have yet to
     * report. So a total is raised to the parts of it that are known. */
    uint64_t part = MAX(bulletin_statistic(bulletin, "bytes_held"), unmapped);
    freed = MAX(freed, MAX(released, part));
    add_to_statistic(bulletin, "bytes_freed", freed);
    add_to_statistic(bulletin, "bytes_released", released);
    add_to_statistic(bulletin, "bytes_quarantined", MAX(freed - released, part));
    add_to_statistic(bulletin, "bytes_unmapped", unmapped);
    add_to_statistic(bulletin, "bytes_live", allocated > freed ? allocated - freed : 0);
}

/* `rest` is "DEFAULT SYNTAX". */
static void read_option(int memory, const struct bulletin_record *record, size_t index, char *rest,
                        struct entry *into)
{
    const char *fallback = strsep(&rest, " ");
    uint64_t value = into->number;
    if (!rest || strcmp(rest, "#text") == 0) {
        uintptr_t text = (uintptr_t)record->option_texts + index * record->option_text_bytes;
        into->text = peek_text(memory, (const void *)text, value < TEXT_MAX ? value : TEXT_MAX);
        into->is_default = !value;
        return;
    }
    struct option_info option = {.choices = rest, .most = UINT64_MAX, .kind = OPTION_CHOICE};
    if (rest[0] == '#')
        option.kind = strcmp(rest, "#size") == 0 ? OPTION_SIZE : OPTION_NUMBER;
    char text[TEXT_MAX];
    uint64_t usual;
    option_format(&option, value, text, sizeof text);
    into->text = text_format("%s", text);
    into->is_default = option_parse(&option, fallback, strlen(fallback), &usual) && usual == value;
}

/* Each line of the table's names opens with one. A text that is not set is left out. */
static struct entries read_table(int memory, const struct bulletin_record *record,
                                 const struct bulletin_table *table)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789_";
    SCOPED char *names = peek_text(memory, table->names, NAMES_MAX);
    struct entries entries = {0};
    char *lines = names;
    for (size_t i = 0;; i++) {
        char *rest = strsep(&lines, "\n"), *name = strsep(&rest, " ");
        if (!name || !*name || name[strspn(name, letters)])
            return entries;
        uint64_t number = peek_word(memory, table->values, i);
        if (table == &record->texts && !number)
            continue;
        struct entry *entry = ARRAY_APPEND(entries.each, entries.count);
        *entry = (struct entry){text_format("%s", name), .number = number};
        if (table == &record->texts)
            entry->text = peek_text(memory, (const void *)number, TEXT_MAX);
        else if (table == &record->options)
            read_option(memory, record, i, rest, entry);
    }
}

static int read_all(int memory, const struct inspection *inspection, struct bulletin *bulletin)
{
    struct bulletin_record record;
    if (!find_record(memory, inspection, &record))
        return process_inspect(inspection->pid).protection == NO_MEMORY_MAP ? ESRCH : ENODATA;
    if (record.version != BULLETIN_VERSION)
        return EPROTO;
    uint64_t now = monotonic_ns();
    bulletin->elapsed_ns = now > record.began_ns ? now - record.began_ns : 0;
    bulletin->statistics = read_table(memory, &record, &record.statistics);
    read_heap(memory, &record.heap, bulletin);
    bulletin->texts = read_table(memory, &record, &record.texts);
    bulletin->options = read_table(memory, &record, &record.options);
    /* Memory that has gone reads as nothing, which would pass for zeros. */
    if (peek_word(memory, &record.self->self, 0) == (uintptr_t)record.self)
        return 0;
    bulletin_free(bulletin);
    return ESRCH;
}

int bulletin_read(const struct inspection *inspection, struct bulletin *bulletin)
{
    *bulletin = (struct bulletin){0};
    SCOPED char *path = text_format("/proc/%d/task/%d/mem", inspection->pid, inspection->thread);
    int memory = open(path, O_RDONLY | O_CLOEXEC);
    int error = errno == ENOENT ? ESRCH : errno;
    if (memory < 0)
        return error;
    error = read_all(memory, inspection, bulletin);
    close(memory);
    return error;
}

static void free_entries(struct entries *entries)
{
    for_each_entry (entry, entries) {
        free(entry->name);
        free(entry->text);
    }
    free(entries->each);
}

void bulletin_free(struct bulletin *bulletin)
{
    free_entries(&bulletin->statistics);
    free_entries(&bulletin->options);
    free_entries(&bulletin->texts);
    *bulletin = (struct bulletin){0};
}

uint64_t bulletin_statistic(const struct bulletin *bulletin, const char *name)
{
    const struct entry *statistic = entries_find(&bulletin->statistics, name);
    return statistic ? statistic->number : 0;
}

void entries_write_json(struct json *json, const char *key, const struct entries *entries)
{
    json_open(json, key, '{');
    for_each_entry (entry, entries)
        json_text(json, entry->name, entry->text);
    json_close(json, '}');
}

char *bulletin_flags_in_words(uint64_t flags)
{
    char *words = text_format("%s", "");
    for (size_t i = 0; i < COUNT_OF(flag_table); i++)
        if (flags >> i & 1)
            text_append(&words, "%s%s", *words ? ", " : "", flag_table[i].words);
    return words;
}

void bulletin_write_json(struct json *json, uint64_t flags, const struct bulletin *bulletin)
{
    for (size_t i = 0; i < COUNT_OF(flag_table); i++)
        json_bool(json, flag_table[i].name, flags >> i & 1);
    entries_write_json(json, "facts", &bulletin->texts);
}
