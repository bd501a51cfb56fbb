#include "format/ledger.h"

#include <string.h>

struct ledger_text ledger_add_text(struct ledger *ledger, const char *text, uint64_t length)
{
    uint64_t start = atomic_fetch_add(&ledger->text_used, length);
    if (start > LEDGER_TEXT_BYTES || length > LEDGER_TEXT_BYTES - start)
        return (struct ledger_text){0};
    memcpy(ledger->text + start, text, length);
    return (struct ledger_text){(uint32_t)start, (uint32_t)length};
}

const char *ledger_text_at(const struct ledger *ledger, struct ledger_text text)
{
    return (uint64_t)text.start + text.length <= LEDGER_TEXT_BYTES ? ledger->text + text.start
                                                                   : NULL;
}

uint32_t ledger_launch_count(const struct ledger *ledger)
{
    uint32_t count = atomic_load(&ledger->launch_count);
    return count < LEDGER_LAUNCHES ? count : LEDGER_LAUNCHES;
}

static int take_vacancy(struct ledger *ledger)
{
    do {
        for (uint32_t i = ledger_launch_count(ledger); i--;)
            if (atomic_load(&ledger->launch_states[i]) == LAUNCH_VACANT &&
                atomic_compare_exchange_strong(&ledger->launch_states[i], &(uint8_t){LAUNCH_VACANT},
                                               LAUNCH_FILLING))
                return (int)i;
    } while (atomic_fetch_add(&ledger->launch_count, 1) < LEDGER_LAUNCHES);
    return -1;
}

int ledger_add_launch(struct ledger *ledger, const char *path, int32_t pid, enum launch_state state)
{
    int index = take_vacancy(ledger);
    if (index < 0)
        return index;
    struct ledger_launch *launch = &ledger->launches[index];
    size_t size = strlen(path) + 1, kept = size < sizeof launch->path ? size : sizeof launch->path;
    launch->pid = pid;
    memcpy(launch->path, path + size - kept, kept); /* the end says most */
    atomic_store(&ledger->launch_states[index], state);
    return index;
}
