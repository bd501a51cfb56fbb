/* The options in force. */
#ifndef MARKUS_BASE_OPTIONS_H
#define MARKUS_BASE_OPTIONS_H

#include "base/base.h"
#include "format/option_table.h"

/* The values of CHOICE options, in the order of options.def. */
enum audit_mode { AUDIT_AUTO, AUDIT_INLINE, AUDIT_PARALLEL, AUDIT_CONCURRENT };
enum { YOUNG_NEVER, YOUNG_ALWAYS, YOUNG_AUTO };
enum { TRACKER_AUTO, TRACKER_NONE, TRACKER_USERFAULTFD };
enum { KERNEL_AUTO };
enum { SYSCALLS_AUTO, SYSCALLS_BASIC, SYSCALLS_ALL };
enum { ON_FREE_ZERO, ON_FREE_KEEP };
enum { DEFENCE_OFF, DEFENCE_ON, DEFENCE_AUTO };
enum { STATS_NONE, STATS_LINE, STATS_SUMMARY };
enum { STACKS_NONE, STACKS_ALL, STACKS_SAMPLED };
enum { ON_ERROR_ABORT, ON_ERROR_CONTINUE };
enum { REPORT_TEXT, REPORT_JSON };
enum { ON_IDLE_WARN, ON_IDLE_ABORT };
enum { ON_HELD_MAX_WARN, ON_HELD_MAX_ABORT };

INTERNAL _Atomic uint64_t option_values[OPTION_COUNT];
INTERNAL char option_texts[OPTION_COUNT][OPTION_TEXT_BYTES];

/* For a TEXT option this is its length, and option_text gives the text. */
#define option(name) load_relaxed(&option_values[OPT_##name])
const char *option_text(enum option_id id);

/* Whether one of the defences that `hardened` stands for is on. */
#define defence(name) ((option(name) == DEFENCE_AUTO ? option(hardened) : option(name)) != 0)

void options_reset(void);
bool option_is_default(enum option_id id);

/* Applies "key=value,key=value". Each mistake gets one warning, and changes nothing. */
void options_apply(const char *settings);
void options_complain(const char *message);

bool option_set(const struct option_info *option, const char *value, size_t length);

#endif
