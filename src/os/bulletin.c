#include "os/bulletin.h"

#include "base/options.h"
#include "base/stats.h"
#include "base/sys.h"
#include "os/layout.h"
#include "os/pages.h"

#define STATISTIC_LINE(name, meaning) #name "\n"
static const char statistic_names[] = MARKUS_STATS(STATISTIC_LINE);

#define TEXT_LINE(name) #name "\n"
static const char text_names[] = BULLETIN_TEXTS(TEXT_LINE);

static const char option_lines[] =
#define NUMBER(name, fallback, ...) #name " " fallback " #number\n"
#define SIZE(name, fallback, ...) #name " " fallback " #size\n"
#define CHOICE(name, fallback, choices, ...) #name " " fallback " " choices "\n"
#define TEXT(name, ...) #name "  #text\n"
#include "format/options.def"
    ;

static const char *_Atomic texts[BULLETIN_TEXT_COUNT] = {[BULLETIN_version] = MARKUS_VERSION};

__attribute__((used)) static struct bulletin_record record = {
    .magic = BULLETIN_MAGIC,
    .self = &record,
    .version = BULLETIN_VERSION,
    .size = sizeof record,
    .statistics = {statistic_names, &counters},
    .texts = {text_names, (const void *)texts},
    .options = {option_lines, (const void *)option_values},
    .option_texts = option_texts,
    .option_text_bytes = sizeof *option_texts,
};

void bulletin_publish(struct bulletin_heap heap)
{
    record.heap = heap;
    record.began_ns = now_ns();
}

void bulletin_raise(enum bulletin_flag flag)
{
    pages_map(layout_signpost(FLAG_LOW_BITS(flag)), page_bytes, PAGES_READ_ONLY);
}

void bulletin_say(enum bulletin_text which, const char *text)
{
    store_release(&texts[which], text);
}

uint64_t bulletin_elapsed_ns(void)
{
    return now_ns() - record.began_ns;
}
