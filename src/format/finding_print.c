/* A finding for people, and as JSON. */
#include "format/finding.h"

#include <inttypes.h>
#include <string.h>

struct printer {
    struct writer *out;
    const struct finding *finding;
    const struct names *names;
};

/* Steps through the levels of a trace's frames. Start it with only `trace` set. */
struct level {
    const struct trace *trace;
    size_t frame, inlined;
    const struct source_line *line;
    const struct finding_module *module; /* may be NULL */
    uint64_t offset;                     /* in the module, as addr2line takes it */
};

static bool next_level(const struct printer *printer, struct level *level)
{
    static const struct source_line unknown;
    /* What lies beyond is the same in every program. */
    bool in_main = level->line && level->line->function && !strcmp(level->line->function, "main");
    if (in_main || level->frame >= level->trace->depth)
        return false;
    uint64_t frame = level->trace->frames[level->frame];
    const struct source_line *lines = &unknown;
    size_t count = printer->names ? printer->names->lines(printer->names, frame, &lines) : 1;
    level->line = &lines[level->inlined];
    level->module = finding_module(printer->finding, frame - 1);
    level->offset = frame - 1 - (level->module ? level->module->bias : 0);
    level->inlined = (level->inlined + 1) % count;
    level->frame += !level->inlined;
    return true;
}

static const char *variable_at(const struct printer *printer, uint64_t address, uint64_t *offset)
{
    return printer->names ? printer->names->variable(printer->names, address, offset) : NULL;
}

static void text_offset(struct writer *out, const struct finding_module *module, uint64_t offset)
{
    writer_put_plain(out, module ? module->path : "");
    writer_put(out, "%s0x%" PRIx64, module ? "+" : "", offset);
}

static void text_level(struct writer *out, const struct level *level)
{
    const struct source_line *line = level->line;
    if (line->function) {
        writer_put_plain(out, line->function);
        writer_put(out, " (");
    }
    if (line->file) {
        writer_put_plain(out, line->file);
        writer_put(out, ":%lu", line->line);
    } else {
        text_offset(out, level->module, level->offset);
    }
    writer_put(out, "%s\n", line->function ? ")" : "");
}

static void text_trace(const struct printer *printer, const struct trace *trace, int indent)
{
    struct level level = {.trace = trace};
    for (int number = 0; next_level(printer, &level); number++) {
        writer_put(printer->out, "%*s#%d ", indent, "", number);
        text_level(printer->out, &level);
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
    if (holder->kind == HOLDER_HEAP) {
        writer_put(out, "    offset %" PRIu64 " of a heap block of %" PRIu64 " bytes, allocated at",
                   holder->at - holder->block, holder->size);
    } else if (holder->kind == HOLDER_STACK) {
        writer_put(out, "    the stack of ");
        text_thread(printer, &holder->trace);
        writer_put(out, "%s", holder->trace.depth ? ", in the frame of" : "");
    } else if (variable) {
        writer_put(out, "    the global ");
        writer_put_plain(out, variable);
        if (offset)
            writer_put(out, "+%" PRIu64, offset);
    } else {
        writer_put(out, "    a %s, at ", holder_kind_name(holder->kind));
        text_offset(out, module, holder->at - (module ? module->bias : 0));
    }
    writer_put(out, "\n");
    text_trace(printer, &holder->trace, 6);
}

static void text_holders(const struct printer *printer)
{
    const struct finding *finding = printer->finding;
    writer_put(printer->out, "  %s\n",
               finding->holder_total ? "still pointed to by" : "no pointer to it is in memory");
    for (size_t i = 0; i < finding->holder_count; i++)
        text_holder(printer, &finding->holders[i]);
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
        if (level.line->file && level.module &&
            place_is_own(level.module->path, level.line->file)) {
            writer_put(printer->out, "  summary: %s in ", kind);
            text_level(printer->out, &level);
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

void finding_write_text(struct writer *out, const struct finding *finding,
                        const struct names *names)
{
    const struct printer printer = {out, finding, names};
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
                   "  this block's history was not recorded; stacks=1 records every block's\n");
    if (finding->searched)
        text_holders(&printer);
    text_arguments(out, finding);
    text_summary(&printer, kind);
}

static void json_text(struct writer *out, const char *before, const char *text)
{
    writer_put(out, "%s", before);
    writer_put_json(out, text);
}

static void json_frames(const struct printer *printer, const char *key, const struct trace *trace)
{
    struct writer *out = printer->out;
    writer_put(out, ",\"%s\":[", key);
    struct level level = {.trace = trace};
    for (bool first = true; next_level(printer, &level); first = false) {
        json_text(out, first ? "{\"function\":" : ",{\"function\":", level.line->function);
        json_text(out, ",\"file\":", level.line->file);
        writer_put(out, ",\"line\":%lu", level.line->line);
        json_text(out, ",\"module\":", level.module ? level.module->path : NULL);
        writer_put(out, ",\"address\":\"0x%" PRIx64 "\"}", level.offset);
    }
    writer_put(out, "]");
}

static void json_thread(struct writer *out, const char *event, const struct trace *trace)
{
    const char *link = *event ? "_" : "";
    writer_put(out, ",\"%s%sthread\":%" PRIu32, event, link, trace->thread);
    if (*trace->thread_name) {
        writer_put(out, ",\"%s%sthread_name\":", event, link);
        writer_put_json(out, trace->thread_name);
    }
}

static void json_event(const struct printer *printer, const char *key, const struct trace *trace)
{
    if (!trace->depth)
        return;
    json_thread(printer->out, key, trace);
    json_frames(printer, key, trace);
}

static void json_holder(const struct printer *printer, const struct finding_holder *holder)
{
    struct writer *out = printer->out;
    const struct finding_module *module = finding_module(printer->finding, holder->at);
    writer_put(out, "{\"kind\":\"%s\",\"address\":\"0x%" PRIx64 "\"",
               holder_kind_name(holder->kind), holder->at);
    if (holder->kind == HOLDER_HEAP) {
        writer_put(out, ",\"offset\":%" PRIu64 ",\"size\":%" PRIu64, holder->at - holder->block,
                   holder->size);
        json_frames(printer, "allocated", &holder->trace);
    } else if (holder->kind == HOLDER_STACK) {
        json_thread(out, "", &holder->trace);
        json_frames(printer, "frame", &holder->trace);
    } else if (module) {
        uint64_t offset = 0;
        json_text(out, ",\"name\":", variable_at(printer, holder->at, &offset));
        json_text(out, ",\"module\":", module->path);
        writer_put(out, ",\"offset\":%" PRIu64, offset);
    }
    writer_put(out, "}");
}

void finding_write_json(struct writer *out, const struct finding *finding,
                        const struct names *names)
{
    const struct printer printer = {out, finding, names};
    char kind[FINDING_KIND_BYTES];
    finding_kind(finding, kind);
    writer_put(out, "{\"format\":%d", FINDING_VERSION);
    json_text(out, ",\"kind\":", kind);
    json_text(out, ",\"message\":", finding->message);
    json_text(out, ",\"name\":", finding->name);
    json_text(out, ",\"program\":", finding->program);
    writer_put(out, ",\"arguments\":[");
    for (size_t i = 0; i < finding->argument_count; i++)
        json_text(out, i ? "," : "", finding->arguments[i]);
    writer_put(out, "],\"pid\":%" PRIu64 ",\"time\":%" PRIu64, finding->pid, finding->time);
    json_thread(out, "", &finding->here);
    if (finding->access)
        json_text(out, ",\"access\":", finding->access);
    if (finding->block)
        writer_put(out, ",\"address\":\"0x%" PRIx64 "\",\"size\":%" PRIu64, finding->block,
                   finding->size);
    json_frames(&printer, "stack", &finding->here);
    json_event(&printer, "freed", &finding->freed);
    json_event(&printer, "allocated", &finding->allocated);
    if (finding->searched) {
        writer_put(out, ",\"holder_count\":%" PRIu64 ",\"holders\":[", finding->holder_total);
        for (size_t i = 0; i < finding->holder_count; i++) {
            writer_put(out, "%s", i ? "," : "");
            json_holder(&printer, &finding->holders[i]);
        }
        writer_put(out, "]");
    }
    writer_put(out, "}\n");
}
