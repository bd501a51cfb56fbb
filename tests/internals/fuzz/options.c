/* libFuzzer target for MARKUS_OPTIONS and configuration files. Whatever the text, every option ends
 * up with a value that it allows, and that reads back the same. */
#include "base/options.h"
#include "../unit/unit.h"
#include "base/report.h"
#include "format/config_file.h"

#include <stdarg.h>
#include <string.h>

/* Formats the warning, so that the sanitizers see what it quotes. */
void report(const char *format, ...)
{
    char line[REPORT_BYTES];
    va_list values;
    va_start(values, format);
    expect(vsnprintf(line, sizeof line, format, values) > 0);
    va_end(values);
}

static void check_option(enum option_id id)
{
    const struct option_info *option = &option_table[id];
    uint64_t value = option_values[id], again;
    if (option->kind == OPTION_TEXT) {
        expect(value < OPTION_TEXT_BYTES && strlen(option_text(id)) == value);
        return;
    }
    char text[32];
    int length = option_format(option, value, text, sizeof text);
    expect(option_parse(option, text, (size_t)length, &again) && again == value);
    expect(option->kind == OPTION_CHOICE || (value >= option->least && value <= option->most));
}

static bool applies(const char *pattern)
{
    return config_matches(pattern, "a-program");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    options_reset();
    struct settings_reader reader = {.set = option_set, .complain = options_complain, .file = "f"};
    if (size % 2)
        options_apply(text);
    else
        config_read(reader, text, strlen(text), applies);
    free(text);
    for (size_t id = 0; id < OPTION_COUNT; id++)
        check_option(id);
    return 0;
}
