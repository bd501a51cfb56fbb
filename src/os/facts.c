#include "os/facts.h"

#include "base/options.h"
#include "base/stats.h"
#include "base/sys.h"
#include "os/layout.h"
#include "os/pages.h"

#define STATISTIC_LINE(name, meaning) #name "\n"
static const char statistic_names[] = MARKUS_STATS(STATISTIC_LINE);

static const char text_names[] =
#define FLAG(name, words)
#define TEXT(name, label) #name "\n"
#include "format/facts.def"
#undef TEXT
    ;

static const char option_lines[] =
#define NUMBER(name, fallback, ...) #name " " fallback " #number\n"
#define SIZE(name, fallback, ...) #name " " fallback " #size\n"
#define CHOICE(name, fallback, choices, ...) #name " " fallback " " choices "\n"
#define TEXT(name, ...) #name "  #text\n"
#include "format/options.def"
    ;

static const char *_Atomic texts[FACT_COUNT] = {[FACT_version] = MARKUS_VERSION};

__attribute__((used)) static struct facts_record record = {
    .magic = FACTS_MAGIC,
    .self = &record,
    .version = FACTS_VERSION,
    .size = sizeof record,
    .statistics = {statistic_names, &counters},
    .texts = {text_names, (const void *)texts},
    .options = {option_lines, (const void *)option_values},
    .option_texts = option_texts,
    .option_text_bytes = sizeof *option_texts,
};

void facts_publish(struct facts_heap heap)
{
    record.heap = heap;
    record.began_ns = now_ns();
}

void facts_raise(enum fact_flag flag)
{
    pages_map(layout_signpost(FLAG_LOW_BITS(flag)), page_bytes, PAGES_READ_ONLY);
}

void facts_say(enum fact_text fact, const char *text)
{
    store_release(&texts[fact], text);
}

uint64_t facts_elapsed_ns(void)
{
    return now_ns() - record.began_ns;
}
