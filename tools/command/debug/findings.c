#include "findings.h"

#include <stdlib.h>
#include <string.h>

#include "fields.h"
#include "support.h"

#define LAST_LINE "\nend\n"

struct namer {
    struct names names;
    struct symbols symbols;
};

static bool take_trace(char **rest, struct trace *trace)
{
    uint64_t thread = 0;
    bool sound = take_number(rest, DECIMAL, &thread) &&
                 take_frames(rest, trace->frames, TRACE_FRAMES, &trace->depth);
    trace->thread = (uint32_t)thread;
    for (uint32_t i = 0; i < trace->depth; i++)
        if (!trace->frames[i])
            trace->depth = i;
    return sound;
}

static bool read_stack(struct finding *finding, char *rest)
{
    const char *which = rest ? strsep(&rest, " ") : "";
    struct trace other = {0};
    return take_trace(&rest, !strcmp(which, "here")        ? &finding->here
                             : !strcmp(which, "freed")     ? &finding->freed
                             : !strcmp(which, "allocated") ? &finding->allocated
                                                           : &other);
}

static bool read_module(struct finding *finding, char *rest)
{
    struct finding_module module;
    if (!take_number(&rest, HEXADECIMAL, &module.start) ||
        !take_number(&rest, HEXADECIMAL, &module.end) ||
        !take_number(&rest, HEXADECIMAL, &module.bias) || !(module.path = rest))
        return false;
    if (finding->module_count < FINDING_MODULES)
        finding->modules[finding->module_count++] = module;
    return true;
}

static bool read_holder(struct finding *finding, char *rest)
{
    struct finding_holder holder = {0};
    if (!take_kind(&rest, &holder.kind) || !take_number(&rest, HEXADECIMAL, &holder.at) ||
        !take_number(&rest, HEXADECIMAL, &holder.block) ||
        !take_number(&rest, DECIMAL, &holder.size) || !take_trace(&rest, &holder.trace))
        return false;
    if (finding->holder_count < FINDING_HOLDERS)
        finding->holders[finding->holder_count++] = holder;
    return true;
}

static bool take_text(const char *rest, const char **text)
{
    *text = rest ? rest : "";
    return true;
}

static bool read_line(struct finding *finding, char *rest)
{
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
        return take_number(&rest, HEXADECIMAL, &finding->block) &&
               take_number(&rest, DECIMAL, &finding->size);
    if (!strcmp(word, "module"))
        return read_module(finding, rest);
    if (!strcmp(word, "stack"))
        return read_stack(finding, rest);
    if (!strcmp(word, "holders"))
        return (finding->searched = take_number(&rest, DECIMAL, &finding->holder_total));
    if (!strcmp(word, "holder"))
        return read_holder(finding, rest);
    finding->notice |= !strcmp(word, "notice");
    return is_plain_word(word);
}

/* Returns false if nothing of it can be used. */
static bool read_finding(struct findings *findings, struct finding *finding, char *text,
                         const char *path)
{
    char *header = strsep(&text, "\n");
    uint64_t version = 0;
    *finding = (struct finding){.message = "unknown", .name = "unknown", .program = "unknown"};
    if (strcmp(strsep(&header, " "), FINDING_MAGIC) != 0 ||
        !take_number(&header, DECIMAL, &version) || version != FINDING_VERSION) {
        warning("%s: skipping what is not a record of a bug in format %d", path, FINDING_VERSION);
        findings->damaged = true;
        return false;
    }
    while (text) {
        if (!read_line(finding, strsep(&text, "\n"))) {
            warning("%s: skipping a damaged line", path);
            findings->damaged = true;
        }
    }
    return true;
}

static size_t lines_of(const struct names *names, uint64_t frame, const struct source_line **lines)
{
    const struct call_site *site = symbols_site(&((const struct namer *)names)->symbols, frame);
    *lines = site->lines;
    return site->line_count;
}

static const char *variable_at(const struct names *names, uint64_t address, uint64_t *offset)
{
    static char *name;
    const struct module *module = symbols_module(&((const struct namer *)names)->symbols, address);
    uint64_t start;
    const char *symbol =
        module ? elf_symbol_at(&module->elf, address - module->bias, &start) : NULL;
    if (!symbol)
        return NULL;
    free(name);
    *offset = address - module->bias - start;
    return name = symbols_demangle(symbol);
}

static void resolve(struct symbols *symbols, const struct finding *finding)
{
    for (size_t i = 0; i < finding->module_count; i++)
        symbols_add_file(symbols, finding->modules[i].start, finding->modules[i].path);
    symbols_want(symbols, finding->here.frames, finding->here.depth);
    symbols_want(symbols, finding->freed.frames, finding->freed.depth);
    symbols_want(symbols, finding->allocated.frames, finding->allocated.depth);
    for (size_t i = 0; i < finding->holder_count; i++)
        symbols_want(symbols, finding->holders[i].trace.frames, finding->holders[i].trace.depth);
    symbols_resolve(symbols);
}

static bool is_suppressed(const struct findings *findings, const struct finding *finding,
                          const struct symbols *symbols)
{
    const struct trace *traces[] = {&finding->here, &finding->freed, &finding->allocated};
    char kind[FINDING_KIND_BYTES];
    finding_kind(finding, kind);
    for (size_t i = 0; i < COUNT_OF(traces) && !finding->notice; i++)
        if (suppressions_match_frames(&findings->style->suppressions, kind, symbols,
                                      traces[i]->frames, traces[i]->depth))
            return true;
    return false;
}

static void show(struct findings *findings, const struct finding *finding, struct namer *namer)
{
    bool json = findings->style->json;
    struct writer out = {.size = BUFSIZ, .full = true};
    if (!json)
        symbols_shorten_names(&namer->symbols);
    while (out.full) {
        out = (struct writer){realloc(out.text, out.size * 2), out.size * 2, 0, false};
        if (!out.text)
            fail("out of memory");
        (json ? finding_write_json : finding_write_text)(&out, finding, &namer->names);
    }
    const char *separator = json ? findings->separator : "\n";
    fprintf(findings->out, "%s%s", findings->shown++ && separator ? separator : "", out.text);
    fflush(findings->out);
    free(out.text);
}

/* Programs end their own children with signals, as a matter of course. */
static bool is_routine(const struct findings *findings, const struct finding *finding)
{
    return finding->notice && findings->main_pid && finding->pid != findings->main_pid &&
           !strstr(finding->message, "at address") && !strstr(finding->message, "SIGABRT");
}

size_t findings_report(struct findings *findings, char *text, const char *path)
{
    char *rest = text;
    for (char *end; (end = strstr(rest, LAST_LINE)); rest = end + strlen(LAST_LINE)) {
        struct finding finding;
        *end = '\0';
        if (!read_finding(findings, &finding, rest, path) || is_routine(findings, &finding))
            continue;
        struct namer namer = {.names = {lines_of, variable_at}};
        resolve(&namer.symbols, &finding);
        if (is_suppressed(findings, &finding, &namer.symbols)) {
            findings->suppressed++;
        } else {
            findings->errors += !finding.notice;
            show(findings, &finding, &namer);
        }
        symbols_close(&namer.symbols);
    }
    return (size_t)(rest - text);
}
