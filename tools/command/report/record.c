#include "record.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "common/support.h"

enum { DECIMAL = 10, HEXADECIMAL = 16 };

static bool parse_number(const char *text, int base, uint64_t *number)
{
    if (!text || !isxdigit((unsigned char)text[0]))
        return false;
    char *end;
    errno = 0;
    *number = strtoull(text, &end, base);
    return !*end && !errno;
}

/* Each take_ function consumes fields of *rest, which becomes NULL after the last, and returns
 * whether they were sound. */
static bool take_number(char **rest, int base, uint64_t *number)
{
    return parse_number(strsep(rest, " "), base, number);
}

static bool take_text(const char *rest, const char **text)
{
    *text = rest ? rest : "";
    return true;
}

static bool take_thread(char **rest, struct trace *trace)
{
    uint64_t thread = 0;
    bool sound = take_number(rest, DECIMAL, &thread);
    trace->thread = (uint32_t)thread;
    return sound;
}

/* A zero ends them. */
static bool take_frames(char **rest, struct trace *trace)
{
    char *list = strsep(rest, " ");
    if (!list || strcmp(list, "-") == 0)
        return list;
    for (trace->depth = 0; list && trace->depth < TRACE_FRAMES; trace->depth++) {
        if (!parse_number(strsep(&list, ","), HEXADECIMAL, &trace->frames[trace->depth]))
            return false;
        if (!trace->frames[trace->depth])
            break;
    }
    return true;
}

static bool take_place(char **rest, struct finding_holder *holder)
{
    const char *word = strsep(rest, " ");
    for (holder->kind = 0; word && holder->kind <= HOLDER_MAPPING; holder->kind++)
        if (strcmp(word, holder_kind_name(holder->kind)) == 0)
            return take_number(rest, HEXADECIMAL, &holder->at);
    return false;
}

static bool take_block(char **rest, uint64_t *address, uint64_t *size)
{
    return take_number(rest, HEXADECIMAL, address) && take_number(rest, DECIMAL, size);
}

/* *last is the trace of the last stack or holder, or NULL if that was left out. */
static bool read_stack(struct finding *finding, char *rest, struct trace **last)
{
    const char *which = rest ? strsep(&rest, " ") : "";
    *last = !strcmp(which, "here")        ? &finding->here
            : !strcmp(which, "freed")     ? &finding->freed
            : !strcmp(which, "allocated") ? &finding->allocated
                                          : NULL;
    return !*last || (take_thread(&rest, *last) && take_frames(&rest, *last));
}

static bool read_module(struct finding *finding, char *rest, enum record_kind kind)
{
    struct finding_module module;
    if (!take_number(&rest, HEXADECIMAL, &module.start) ||
        !take_number(&rest, HEXADECIMAL, &module.end) ||
        !take_number(&rest, HEXADECIMAL, &module.bias) || !(module.path = rest))
        return false;
    /* That record lists mappings, with an offset in place of the bias. The file knows the rest. */
    if (kind == RECORD_OF_DANGLING)
        module.end = 0;
    if (kind == RECORD_OF_BUG || !module.bias)
        *ARRAY_APPEND(finding->modules, finding->module_count) = module;
    return true;
}

static bool read_holder(struct finding *finding, char *rest, struct trace **last)
{
    *last = NULL;
    struct finding_holder holder = {0};
    if (!take_place(&rest, &holder) || !take_block(&rest, &holder.block, &holder.size) ||
        !take_thread(&rest, &holder.trace) || !take_frames(&rest, &holder.trace))
        return false;
    if (finding->holder_count < FINDING_HOLDERS) {
        *last = &finding->holders[finding->holder_count].trace;
        finding->holders[finding->holder_count++] = holder;
    }
    return true;
}

static bool read_held_block(struct record *record, char *rest)
{
    struct held_block block = {0};
    struct finding_holder *holder = &block.holder;
    if (!take_block(&rest, &block.address, &block.size) || !take_frames(&rest, &block.allocated) ||
        !take_frames(&rest, &block.freed) || !take_place(&rest, holder) ||
        !take_thread(&rest, &holder->trace) || !take_block(&rest, &holder->block, &holder->size) ||
        !take_frames(&rest, &holder->trace))
        return false;
    *ARRAY_APPEND(record->blocks, record->block_count) = block;
    return true;
}

static bool read_line(struct record *record, char *rest, enum record_kind kind, struct trace **last)
{
    struct finding *finding = &record->finding;
    const char *word = strsep(&rest, " ");
    if (!strcmp(word, "process"))
        return take_number(&rest, DECIMAL, &finding->pid) && take_text(rest, &finding->name);
    if (!strcmp(word, "program"))
        return take_text(rest, &finding->program);
    if (!strcmp(word, "message"))
        return take_text(rest, &finding->message);
    if (!strcmp(word, "access"))
        return take_text(rest, &finding->access);
    if (!strcmp(word, "time"))
        return take_number(&rest, DECIMAL, &finding->time);
    if (!strcmp(word, "block"))
        return kind == RECORD_OF_BUG ? take_block(&rest, &finding->block, &finding->size)
                                     : read_held_block(record, rest);
    if (!strcmp(word, "module"))
        return read_module(finding, rest, kind);
    if (!strcmp(word, "stack"))
        return read_stack(finding, rest, last);
    if (!strcmp(word, "holders"))
        return (finding->searched = take_number(&rest, DECIMAL, &finding->holder_total));
    if (!strcmp(word, "holder"))
        return read_holder(finding, rest, last);
    if (!strcmp(word, "argument") && finding->argument_count < FINDING_ARGUMENTS)
        return take_text(rest, &finding->arguments[finding->argument_count++]);
    if (!strcmp(word, "named") && *last && rest)
        snprintf((*last)->thread_name, THREAD_NAME_BYTES, "%s", rest);
    finding->notice |= !strcmp(word, "notice");
    record->ended = !strcmp(word, "end");
    /* A plain word starts a line of a later version; anything else is damage. */
    return !word[strspn(word, "abcdefghijklmnopqrstuvwxyz_-")];
}

static char *next_line(struct record_file *file)
{
    file->line++;
    return file->rest ? text_trim_end(strsep(&file->rest, "\n"), "\r") : NULL;
}

static bool read_heading(const struct record_file *file, char *line)
{
    static const struct {
        const char *magic, *subject;
        uint64_t version;
    } formats[] = {
        [RECORD_OF_BUG] = {FINDING_MAGIC, "a bug", FINDING_VERSION},
        [RECORD_OF_DANGLING] = {DANGLING_MAGIC, "dangling pointers", DANGLING_VERSION},
    };
    uint64_t version, known = formats[file->kind].version;
    if (strcmp(strsep(&line, " "), formats[file->kind].magic) != 0 ||
        !take_number(&line, DECIMAL, &version)) {
        warning("%s:%zu: skipping what is not a record of %s", file->path, file->line,
                formats[file->kind].subject);
        return false;
    }
    if (version != known)
        warning("%s has format %" PRIu64 ", and this markus reads format %" PRIu64, file->path,
                version, known);
    return version == known;
}

bool record_read(struct record_file *file, struct record *record)
{
    char *line;
    while ((line = next_line(file)) && !(*line && read_heading(file, line))) {
        file->damaged |= *line != '\0';
        while (line && *line && strcmp(line, "end") != 0)
            line = next_line(file);
    }
    if (!line)
        return false;
    *record =
        (struct record){.finding = {.message = "unknown", .name = "unknown", .program = "unknown"}};
    for (struct trace *last = NULL; !record->ended && (line = next_line(file));) {
        if (!read_line(record, line, file->kind, &last)) {
            warning("%s:%zu: skipping a damaged line", file->path, file->line);
            record->damaged = true;
        }
    }
    if (!record->ended)
        warning("%s was cut short%s", file->path,
                file->kind == RECORD_OF_BUG ? "" : ", so blocks may be missing");
    record->damaged |= !record->ended;
    file->damaged |= record->damaged;
    return true;
}

void record_free(struct record *record)
{
    free(record->finding.modules);
    free(record->blocks);
}

char *record_load(const char *path)
{
    size_t size = 0;
    char *text = stream_read(strcmp(path, "-") ? fopen(path, "re") : stdin, &size);
    if (!text)
        warning("cannot read %s: %s", path, strerror(errno));
    /* A crash of the machine may leave zeros, which must not hide what follows. */
    for (char *at = text; at && (at = memchr(at, '\0', size - (size_t)(at - text)));)
        *at = '?';
    return text;
}
