/* Findings and held blocks, for people and as JSON. */
#include "format/finding.h"
#include "format/text.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_OWN_LEVELS_LISTED = 8 };

struct printer {
    struct writer *out;
    struct json *json; /* NULL for text */
    const struct finding *finding;
    struct names *names;
    bool listing; /* of held blocks, whose text is briefer, and whose JSON has every frame */
};

/* Steps through the levels of a trace's frames. Start it with only `trace` set. */
struct level {
    const struct trace *trace;
    size_t frame, inlined;
    const struct source_line *line;
    const struct finding_module *module; /* may be NULL */
    uint64_t offset; /* in the module: of the call, or in a listing of the return */
};

static bool next_level(const struct printer *printer, struct level *level)
{
    static const struct source_line unknown;
    /* What lies beyond is the same in every program. */
    bool in_main = level->line && level->line->function && !strcmp(level->line->function, "main");
    if ((in_main && !(printer->listing && printer->json)) || level->frame >= level->trace->depth)
        return false;
    uint64_t frame = level->trace->frames[level->frame];
    const struct source_line *lines = &unknown;
    size_t count = printer->names
                       ? printer->names->lines(printer->names, level->trace, level->frame, &lines)
                       : 1;
    level->line = &lines[level->inlined];
    level->module = finding_module(printer->finding, frame - 1);
    level->offset = frame - !printer->listing - (level->module ? level->module->bias : 0);
    level->inlined = (level->inlined + 1) % count;
    level->frame += !level->inlined;
    return true;
}

static const char *variable_at(const struct printer *printer, uint64_t address, uint64_t *offset)
{
    return printer->names ? printer->names->variable(printer->names, address, offset) : NULL;
}

static const char *module_name(const struct printer *printer, const struct finding_module *module)
{
    return !module ? "" : printer->listing ? path_name(module->path) : module->path;
}

static void text_offset(const struct printer *printer, const struct finding_module *module,
                        uint64_t offset)
{
    writer_put_plain(printer->out, module_name(printer, module));
    writer_put(printer->out, "%s0x%" PRIx64, module ? "+" : "", offset);
}

static void text_level(const struct printer *printer, const struct level *level)
{
    struct writer *out = printer->out;
    const struct source_line *line = level->line;
    bool named = line->function || printer->listing;
    if (named) {
        writer_put_plain(out, line->function ? line->function : "??");
        writer_put(out, " (");
    }
    if (line->file) {
        writer_put_plain(out, line->file);
        writer_put(out, ":%lu", line->line);
    } else {
        text_offset(printer, level->module, level->offset);
    }
    writer_put(out, "%s\n", named ? ")" : "");
}

static bool is_own(const struct level *level)
{
    return level->module && place_is_own(level->module->path, level->line->file);
}

static void text_trace(const struct printer *printer, const struct trace *trace, int indent)
{
    struct level level = {.trace = trace};
    if (printer->listing && !trace->depth)
        writer_put(printer->out, "%*san unknown place\n", indent, "");
    for (int number = 0, own = 0; own < MOST_OWN_LEVELS_LISTED && next_level(printer, &level);
         number++) {
        writer_put(printer->out, printer->listing ? "%*s" : "%*s#%d ", indent, "", number);
        text_level(printer, &level);
        own += printer->listing && is_own(&level);
    }
}

static void text_thread(const struct printer *printer, const struct trace *trace)
{
    const char *name = trace->thread == printer->finding->pid ? "main" : trace->thread_name;
    writer_put(printer->out, "thread %" PRIu32 "%s", trace->thread, *name ? " (" : "");
    writer_put_plain(printer->out, name);
    writer_put(printer->out, "%s", *name ? ")" : "");
}

static void text_event(const struct printer *printer, const char *verb, const struct trace *trace)
{
    if (!trace->depth)
        return;
    writer_put(printer->out, "  %s by ", verb);
    text_thread(printer, trace);
    writer_put(printer->out, " at\n");
    text_trace(printer, trace, 4);
}

static void text_holder(const struct printer *printer, const struct finding_holder *holder)
{
    struct writer *out = printer->out;
    const struct finding_module *module = finding_module(printer->finding, holder->at);
    uint64_t offset = 0;
    const char *variable = module ? variable_at(printer, holder->at, &offset) : NULL;
    writer_put(out, printer->listing ? "  held by " : "    ");
    if (holder->kind == HOLDER_HEAP) {
        writer_put(out, "offset %" PRIu64 " of a heap block of %" PRIu64 " bytes, allocated at",
                   holder->at - holder->block, holder->size);
    } else if (holder->kind == HOLDER_STACK || holder->kind == HOLDER_REGISTER) {
        writer_put(out, holder->kind == HOLDER_STACK ? "the stack of " : "a register of ");
        text_thread(printer, &holder->trace);
        writer_put(out, "%s", holder->trace.depth ? ", in the frame of" : "");
    } else if (variable) {
        writer_put(out, "the global ");
        writer_put_plain(out, variable);
        if (offset)
            writer_put(out, "+%" PRIu64, offset);
        if (printer->listing)
            writer_put(out, " (%s)", module_name(printer, module));
    } else {
        bool bracketed = printer->listing && holder->kind == HOLDER_GLOBAL;
        writer_put(out, bracketed ? "a %s (" : "a %s, at ", holder_kind_name(holder->kind));
        text_offset(printer, module, holder->at - (module ? module->bias : 0));
        writer_put(out, "%s", bracketed ? ")" : "");
    }
    writer_put(out, "\n");
    if (holder->kind == HOLDER_HEAP || holder->trace.depth)
        text_trace(printer, &holder->trace, printer->listing ? 4 : 6);
}

static bool share_a_stack(const struct finding_holder *one, const struct finding_holder *other)
{
    return one->kind == HOLDER_HEAP && other->kind == HOLDER_HEAP &&
           one->trace.depth == other->trace.depth &&
           (one->trace.depth || one->block == other->block) &&
           !memcmp(one->trace.frames, other->trace.frames,
                   one->trace.depth * sizeof *one->trace.frames);
}

/* A holder, and under it the later ones whose stack would repeat its own. */
static void text_holders_alike(const struct printer *printer, const struct finding_holder *first)
{
    const struct finding *finding = printer->finding;
    const struct finding_holder *end = finding->holders + finding->holder_count, *last = first;
    for (const struct finding_holder *earlier = finding->holders; earlier < first; earlier++)
        if (share_a_stack(earlier, first))
            return;
    text_holder(printer, first);
    for (const struct finding_holder *holder = first + 1; holder < end; holder++) {
        if (!share_a_stack(first, holder))
            continue;
        writer_put(printer->out, "    offset %" PRIu64 " of ", holder->at - holder->block);
        if (holder->block == last->block)
            writer_put(printer->out, "the same block\n");
        else
            writer_put(printer->out,
                       "a heap block of %" PRIu64 " bytes, allocated at the same place\n",
                       holder->size);
        last = holder;
    }
}

static void text_holders(const struct printer *printer)
{
    const struct finding *finding = printer->finding;
    writer_put(printer->out, "  %s\n",
               finding->holder_total ? "still pointed to by" : "no pointer to it is in memory");
    for (size_t i = 0; i < finding->holder_count; i++)
        text_holders_alike(printer, &finding->holders[i]);
    if (finding->holder_total > finding->holder_count)
        writer_put(printer->out, "    and %" PRIu64 " more\n",
                   finding->holder_total - finding->holder_count);
}

/* As a shell would take it. */
static void text_word(struct writer *out, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_";
    const char *quote = *word && !word[strspn(word, plain)] ? "" : "'";
    writer_put(out, " %s", quote);
    for (; *word; word++)
        writer_put_plain(out, *word == '\'' ? "'\\''" : (char[]){*word, '\0'});
    writer_put(out, "%s", quote);
}

static void text_arguments(struct writer *out, const struct finding *finding)
{
    if (!finding->argument_count)
        return;
    writer_put(out, "  arguments:");
    for (size_t i = 0; i < finding->argument_count; i++)
        text_word(out, finding->arguments[i]);
    writer_put(out, "\n");
}

/* Points at the innermost place that the programmer wrote. */
static void text_summary(const struct printer *printer, const char *kind)
{
    struct level level = {.trace = &printer->finding->here};
    while (next_level(printer, &level)) {
        if (level.line->file && is_own(&level)) {
            writer_put(printer->out, "  summary: %s in ", kind);
            text_level(printer, &level);
            return;
        }
    }
}

static const char *verb_of(const struct finding *finding, const char *kind)
{
    if (finding->access)
        return strcmp(finding->access, "write") ? "read" : "written";
    if (finding->notice)
        return "received";
    return strcmp(kind, "double free") ? "detected" : "freed again";
}

void finding_write_text(struct writer *out, const struct finding *finding, struct names *names)
{
    const struct printer printer = {out, .finding = finding, names};
    char kind[FINDING_KIND_BYTES];
    finding_kind(finding, kind);
    writer_put(out, "markus: ");
    writer_put_plain(out, finding->message);
    writer_put(out, "\n  in process %" PRIu64 " (", finding->pid);
    writer_put_plain(out, finding->name);
    writer_put(out, "), running ");
    writer_put_plain(out, finding->program);
    writer_put(out, "\n");
    text_event(&printer, verb_of(finding, kind), &finding->here);
    text_event(&printer, "freed", &finding->freed);
    text_event(&printer, "allocated", &finding->allocated);
    if (finding->block && !finding->allocated.depth)
        writer_put(out,
                   "  this block's stacks were not recorded; stacks=1 records every block's\n");
    if (finding->searched)
        text_holders(&printer);
    text_arguments(out, finding);
    text_summary(&printer, kind);
}

void held_write_text(struct writer *out, const struct held_block *block,
                     const struct finding *process, struct names *names)
{
    const struct printer printer = {out, .finding = process, names, .listing = true};
    writer_put(out, "  allocated at\n");
    text_trace(&printer, &block->allocated, 4);
    writer_put(out, "  freed at\n");
    text_trace(&printer, &block->freed, 4);
    text_holder(&printer, &block->holder);
}

static void json_frames(const struct printer *printer, const char *key, const struct trace *trace)
{
    struct json *json = printer->json;
    json_open(json, key, '[');
    for (struct level level = {.trace = trace}; next_level(printer, &level);) {
        json_open(json, NULL, '{');
        json_text(json, "function", level.line->function);
        json_text(json, "file", level.line->file);
        json_number(json, "line", level.line->line);
        json_text(json, "module", level.module ? level.module->path : NULL);
        json_address(json, "address", level.offset);
        json_close(json, '}');
    }
    json_close(json, ']');
}

#define JSON_THREAD(json, prefix, trace) \
    json_thread(json, prefix "thread", prefix "thread_name", trace)

static void json_thread(struct json *json, const char *key, const char *name_key,
                        const struct trace *trace)
{
    json_number(json, key, trace->thread);
    if (*trace->thread_name)
        json_text(json, name_key, trace->thread_name);
}

static void json_holder(const struct printer *printer, const char *key,
                        const struct finding_holder *holder)
{
    struct json *json = printer->json;
    const struct finding_module *module = finding_module(printer->finding, holder->at);
    json_open(json, key, '{');
    json_text(json, "kind", holder_kind_name(holder->kind));
    json_address(json, "address", holder->at);
    if (holder->kind == HOLDER_HEAP) {
        json_number(json, "offset", holder->at - holder->block);
        json_number(json, "size", holder->size);
        json_frames(printer, "allocated", &holder->trace);
    } else if (holder->kind == HOLDER_STACK || holder->kind == HOLDER_REGISTER) {
        JSON_THREAD(json, "", &holder->trace);
        if (!printer->listing)
            json_frames(printer, "frame", &holder->trace);
    } else if (module || (printer->listing && holder->kind == HOLDER_GLOBAL)) {
        uint64_t offset = 0;
        const char *name = variable_at(printer, holder->at, &offset);
        json_text(json, "name", name);
        json_text(json, "module", module ? module->path : NULL);
        if (name || !printer->listing)
            json_number(json, "offset", offset);
    }
    json_close(json, '}');
}

void finding_write_json(struct writer *out, const struct finding *finding, struct names *names)
{
    struct json json = json_begin(out, JSON_COMPACT);
    const struct printer printer = {.json = &json, finding, names};
    char kind[FINDING_KIND_BYTES];
    finding_kind(finding, kind);
    json_text(&json, "kind", kind);
    json_text(&json, "message", finding->message);
    json_text(&json, "name", finding->name);
    json_text(&json, "program", finding->program);
    json_texts(&json, "arguments", finding->arguments, finding->argument_count);
    json_number(&json, "pid", finding->pid);
    json_number(&json, "time", finding->time);
    JSON_THREAD(&json, "", &finding->here);
    if (finding->access)
        json_text(&json, "access", finding->access);
    if (finding->block) {
        json_address(&json, "address", finding->block);
        json_number(&json, "size", finding->size);
    }
    json_frames(&printer, "stack", &finding->here);
    if (finding->freed.depth) {
        JSON_THREAD(&json, "freed_", &finding->freed);
        json_frames(&printer, "freed", &finding->freed);
    }
    if (finding->allocated.depth) {
        JSON_THREAD(&json, "allocated_", &finding->allocated);
        json_frames(&printer, "allocated", &finding->allocated);
    }
    if (finding->searched) {
        json_number(&json, "holder_count", finding->holder_total);
        json_open(&json, "holders", '[');
        for (size_t i = 0; i < finding->holder_count; i++)
            json_holder(&printer, NULL, &finding->holders[i]);
        json_close(&json, ']');
    }
    json_end(&json);
}

void held_write_json(struct json *json, const struct held_block *block,
                     const struct finding *process, struct names *names)
{
    const struct printer printer = {.json = json, process, names, .listing = true};
    json_address(json, "address", block->address);
    json_frames(&printer, "allocated", &block->allocated);
    json_frames(&printer, "freed", &block->freed);
    json_holder(&printer, "holder", &block->holder);
}
