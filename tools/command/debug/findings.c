#include "findings.h"

#include <stdlib.h>
#include <string.h>

#include "common/support.h"
#include "fields.h"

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

/* *last is the trace of the last stack or holder, or NULL if that was left out. */
static bool read_stack(struct finding *finding, char *rest, struct trace **last)
{
    const char *which = rest ? strsep(&rest, " ") : "";
    *last = !strcmp(which, "here")        ? &finding->here
            : !strcmp(which, "freed")     ? &finding->freed
            : !strcmp(which, "allocated") ? &finding->allocated
                                          : NULL;
    return take_trace(&rest, *last ? *last : &(struct trace){0});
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

static bool read_holder(struct finding *finding, char *rest, struct trace **last)
{
    *last = NULL;
    struct finding_holder holder = {0};
    if (!take_kind(&rest, &holder.kind) || !take_number(&rest, HEXADECIMAL, &holder.at) ||
        !take_number(&rest, HEXADECIMAL, &holder.block) ||
        !take_number(&rest, DECIMAL, &holder.size) || !take_trace(&rest, &holder.trace))
        return false;
    if (finding->holder_count < FINDING_HOLDERS) {
        *last = &finding->holders[finding->holder_count].trace;
        finding->holders[finding->holder_count++] = holder;
    }
    return true;
}

static bool take_text(const char *rest, const char **text)
{
    *text = rest ? rest : "";
    return true;
}

static bool read_line(struct finding *finding, char *rest, struct trace **last)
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
    for (struct trace *last = NULL; text;) {
        if (!read_line(finding, strsep(&text, "\n"), &last)) {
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
    const char *symbol = symbols_name_at(module, address, &start);
    if (!symbol)
        return NULL;
    free(name);
    *offset = address - start;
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
                          const struct namer *namer)
{
    const struct suppressions *suppressions = &findings->style->suppressions;
    const struct trace *traces[] = {&finding->here, &finding->freed, &finding->allocated};
    char kind[FINDING_KIND_BYTES];
    finding_kind(finding, kind);
    bool suppressed = false;
    for (size_t i = 0; i < COUNT_OF(traces); i++)
        suppressed |= suppressions_match_frames(suppressions, kind, &namer->symbols,
                                                traces[i]->frames, traces[i]->depth, FIT_PART);
    for (size_t i = 0; i < finding->holder_count; i++) {
        const struct finding_holder *holder = &finding->holders[i];
        uint64_t offset;
        suppressed |= suppressions_match(
            suppressions, kind, variable_at(&namer->names, holder->at, &offset), FIT_WHOLE);
        suppressed |=
            suppressions_match_frames(suppressions, kind, &namer->symbols, holder->trace.frames,
                                      holder->trace.depth, FIT_WHOLE);
    }
    return suppressed;
}

static char *written(const struct finding *finding, struct namer *namer, bool json)
{
    struct writer out = {.size = BUFSIZ, .full = true};
    if (!json)
        symbols_shorten_names(&namer->symbols);
    while (out.full) {
        out = (struct writer){realloc(out.text, out.size * 2), out.size * 2, 0, false};
        if (!out.text)
            fail("out of memory");
        (json ? finding_write_json : finding_write_text)(&out, finding, &namer->names);
    }
    return out.text;
}

static void show(struct findings *findings, const struct finding *finding, struct namer *namer)
{
    char *text = written(finding, namer, findings->style->json);
    const char *separator = findings->style->json ? findings->separator : "\n";
    fprintf(findings->out, "%s%s", findings->shown++ && separator ? separator : "", text);
    fflush(findings->out);
    free(text);
}

/* Programs end their own children with signals, as a matter of course. */
static bool is_routine(const struct findings *findings, const struct finding *finding)
{
    return finding->notice && findings->main_pid && finding->pid != findings->main_pid &&
           !strstr(finding->message, "at address") && !strstr(finding->message, "SIGABRT");
}

enum outcome findings_report_one(struct findings *findings, char *record, const char *path,
                                 char **report)
{
    struct finding finding;
    if (!read_finding(findings, &finding, record, path))
        return OUTCOME_DAMAGED;
    if (is_routine(findings, &finding))
        return OUTCOME_PASSED_OVER;
    struct namer namer = {.names = {lines_of, variable_at}};
    resolve(&namer.symbols, &finding);
    bool suppressed = !finding.notice && is_suppressed(findings, &finding, &namer);
    findings->suppressed += suppressed;
    if (!suppressed) {
        findings->errors += !finding.notice;
        show(findings, &finding, &namer);
        if (report)
            *report = written(&finding, &namer, false);
    }
    symbols_close(&namer.symbols);
    return suppressed ? OUTCOME_SUPPRESSED : OUTCOME_SHOWN;
}

size_t findings_report(struct findings *findings, char *text, const char *path)
{
    char *rest = text;
    for (char *end; (end = strstr(rest, LAST_LINE)); rest = end + strlen(LAST_LINE)) {
        *end = '\0';
        findings_report_one(findings, rest, path, NULL);
    }
    return (size_t)(rest - text);
}
