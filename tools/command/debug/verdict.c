#include "verdict.h"

#include <string.h>
#include <sys/wait.h>

#include "common/support.h"
#include "format/json.h"

static void text_gaps(FILE *out, const struct verdict *verdict)
{
    const struct tally *tally = &verdict->tally;
    for (const struct escape *each = tally->escapes; each < tally->escapes + tally->escape_count;
         each++) {
        SCOPED char *line = text_format("%s was not checked", each->program);
        if (each->count > 1)
            text_append(&line, ", %zu times", each->count);
        text_append(&line, ": %s", each->reason);
        fprintf(out, "markus: %s\n", text_make_printable(line));
    }
    for (size_t i = 0; i < verdict->survivor_count; i++)
        fprintf(out, "markus: process %d (%s) is still running, so was not checked to its end\n",
                verdict->survivors[i].pid, text_make_printable(verdict->survivors[i].name));
    if (tally->undescribed)
        fprintf(out, "markus: %zu bug%s found, but the report was cut off\n", tally->undescribed,
                tally->undescribed == 1 ? " was" : "s were");
}

void verdict_write_text(FILE *out, const struct verdict *verdict)
{
    const struct findings *findings = verdict->findings;
    size_t checked = verdict->tally.checked;
    int number = WIFSIGNALED(verdict->status) ? WTERMSIG(verdict->status) : 0;
    if (!findings->shown && number && number != SIGPIPE)
        fprintf(out, "markus: %s ended by signal %d (%s)%s\n", verdict->program, number,
                strsignal(number), findings->suppressed ? ", at a suppressed bug" : "");
    suppressions_write_unused(out, &findings->style->suppressions, RECORD_OF_BUG, findings->errors);
    text_gaps(out, verdict);
    if (findings->errors || verdict->tally.undescribed)
        return;
    if (!checked) {
        fputs("markus: no process was checked, so this run shows nothing\n", out);
        return;
    }
    fprintf(out, "markus: checked %zu process%s", checked, checked == 1 ? "" : "es");
    if (!findings->shown && !number) /* a crash is no all-clear */
        fputs(", and found no bugs", out);
    if (findings->suppressed)
        fprintf(out, " (%zu suppressed)", findings->suppressed);
    fputc('\n', out);
}

static void json_gaps(struct json *json, const struct verdict *verdict)
{
    json_open(json, "escaped", '[');
    for (size_t i = 0; i < verdict->tally.escape_count; i++) {
        const struct escape *escape = &verdict->tally.escapes[i];
        json_open(json, NULL, '{');
        json_text(json, "program", escape->program);
        json_number(json, "count", escape->count);
        json_text(json, "reason", escape->reason);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "still_running", '[');
    for (size_t i = 0; i < verdict->survivor_count; i++) {
        json_open(json, NULL, '{');
        json_number(json, "pid", (uint64_t)verdict->survivors[i].pid);
        json_text(json, "name", verdict->survivors[i].name);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void verdict_write_json(FILE *out, const struct verdict *verdict, const char *findings)
{
    int status = verdict->status;
    struct json json = json_begin(WRITER_TO(out), JSON_INDENTED);
    json_number(&json, WIFEXITED(status) ? "status" : "signal",
                (uint64_t)(WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status)));
    json_number(&json, "checked", verdict->tally.checked);
    json_number(&json, "suppressed", verdict->findings->suppressed);
    json_number(&json, "undescribed", verdict->tally.undescribed);
    json_gaps(&json, verdict);
    suppressions_json_unused(&json, &verdict->findings->style->suppressions, RECORD_OF_BUG,
                             verdict->findings->errors);
    json_open(&json, "findings", '[');
    fprintf(out, "%s%s", *findings ? "\n" : "", findings);
    json_close(&json, ']');
    json_end(&json);
}
