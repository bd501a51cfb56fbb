#include "findings.h"

#include "common/support.h"

static char *written(struct symbols *symbols, bool json)
{
    char *text;
    FILE *stream = text_stream(&text, NULL);
    symbols->shortens = !json;
    (json ? finding_write_json : finding_write_text)(WRITER_TO(stream), symbols->finding,
                                                     &symbols->names);
    text_stream_close(stream);
    return text;
}

/* Programs end their own children with signals, as a matter of course. */
static bool is_routine(const struct findings *findings, const struct finding *finding)
{
    return finding->notice && findings->main_pid && finding->pid != findings->main_pid &&
           !strstr(finding->message, "at address") && !strstr(finding->message, "SIGABRT");
}

bool findings_report(struct findings *findings, struct finding *finding, char **report)
{
    if (is_routine(findings, finding))
        return false;
    struct symbols symbols = symbols_open(finding);
    bool suppressed =
        !finding->notice && suppressions_match_bug(&findings->style->suppressions, &symbols);
    findings->suppressed += suppressed;
    if (!suppressed) {
        findings->errors += !finding->notice;
        SCOPED char *text = written(&symbols, findings->style->json);
        const char *separator = findings->style->json ? findings->separator : "\n";
        fprintf(findings->out, "%s%s", findings->shown++ && separator ? separator : "", text);
        fflush(findings->out);
        if (report)
            *report = written(&symbols, false);
    }
    symbols_close(&symbols);
    return suppressed;
}
