#include "format/finding.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "format/text.h"

const char *holder_kind_name(enum holder_kind kind)
{
#define HOLDER_WORD(constant, word) [constant] = (word),
    static const char *const words[] = {DANGLING_HOLDERS(HOLDER_WORD)};
    return words[kind];
}

void finding_kind(const struct finding *finding, char kind[static FINDING_KIND_BYTES])
{
    static const char *const links[] = {" of", " at", " in", " by", " to"};
    const char *message = finding->notice ? "signal" : finding->message;
    size_t length = strcspn(message, "0123456789(:,");
    while (length && message[length - 1] == ' ')
        length--;
    for (size_t i = 0; i < sizeof links / sizeof *links; i++)
        if (length > strlen(links[i]) &&
            !strncmp(message + length - strlen(links[i]), links[i], strlen(links[i])))
            length -= strlen(links[i]);
    snprintf(kind, FINDING_KIND_BYTES, "%.*s", (int)length, message);
}

const struct finding_module *finding_module(const struct finding *finding, uint64_t address)
{
    for (size_t i = 0; i < finding->module_count; i++)
        if (address >= finding->modules[i].start && address < finding->modules[i].end)
            return &finding->modules[i];
    return NULL;
}

static bool is_systems(const char *path)
{
    static const char *const folders[] = {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/",
                                          "/usr/include/"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        if (text_starts_with(path, folders[i]))
            return true;
    return strstr(path, "/include/c++/");
}

bool place_is_own(const char *module, const char *file)
{
    return module && !is_systems(module) && !(file && is_systems(file));
}

static void put_line(struct writer *out, const char *before, const char *text)
{
    writer_put(out, "%s ", before);
    writer_put_plain(out, text);
    writer_put(out, "\n");
}

static void put_frames(struct writer *out, const struct trace *trace)
{
    if (!trace->depth)
        writer_put(out, " -");
    for (size_t i = 0; i < trace->depth; i++)
        writer_put(out, "%c%" PRIx64, i ? ',' : ' ', trace->frames[i]);
}

static void put_trace(struct writer *out, const char *before, const struct trace *trace)
{
    writer_put(out, "%s %" PRIu32, before, trace->thread);
    put_frames(out, trace);
    writer_put(out, "\n");
    if (*trace->thread_name)
        put_line(out, "named", trace->thread_name);
}

void finding_write_record(struct writer *out, const struct finding *finding)
{
    writer_put(out, FINDING_MAGIC " %d\nprocess %" PRIu64, FINDING_VERSION, finding->pid);
    put_line(out, "", finding->name);
    put_line(out, "program", finding->program);
    for (size_t i = 0; i < finding->argument_count; i++)
        put_line(out, "argument", finding->arguments[i]);
    writer_put(out, "time %" PRIu64 "\n%s", finding->time, finding->notice ? "notice\n" : "");
    put_line(out, "message", finding->message);
    if (finding->access)
        put_line(out, "access", finding->access);
    if (finding->block)
        writer_put(out, "block %" PRIx64 " %" PRIu64 "\n", finding->block, finding->size);
    for (size_t i = 0; i < finding->module_count; i++) {
        const struct finding_module *module = &finding->modules[i];
        writer_put(out, "module %" PRIx64 " %" PRIx64 " %" PRIx64, module->start, module->end,
                   module->bias);
        put_line(out, "", module->path);
    }
    put_trace(out, "stack here", &finding->here);
    put_trace(out, "stack freed", &finding->freed);
    put_trace(out, "stack allocated", &finding->allocated);
    if (finding->searched)
        writer_put(out, "holders %" PRIu64 "\n", finding->holder_total);
    for (size_t i = 0; i < finding->holder_count; i++) {
        const struct finding_holder *holder = &finding->holders[i];
        writer_put(out, "holder %s %" PRIx64 " %" PRIx64 " %" PRIu64,
                   holder_kind_name(holder->kind), holder->at, holder->block, holder->size);
        put_trace(out, "", &holder->trace);
    }
    writer_put(out, "end\n");
}

void held_write_record(struct writer *out, const struct held_block *block)
{
    const struct finding_holder *holder = &block->holder;
    writer_put(out, "block %" PRIx64 " %" PRIu64, block->address, block->size);
    put_frames(out, &block->allocated);
    put_frames(out, &block->freed);
    writer_put(out, " %s %" PRIx64 " %" PRIu32 " %" PRIx64 " %" PRIu64,
               holder_kind_name(holder->kind), holder->at,
               holder->kind == HOLDER_HEAP ? 0 : holder->trace.thread, holder->block, holder->size);
    put_frames(out, &holder->trace);
    writer_put(out, "\n");
}
