#include "diagnose/supervisor.h"

#include "base/sys.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct ledger *ledger;
static _Atomic bool gave_up;

/* In another namespace, a path may lead to something else. */
static struct ledger *map_ledger(const char *path)
{
    struct stat status = {0};
    int fd = sys_open(path, O_RDWR | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    long start = !sys_status_of(fd, &status) && status.st_size == sizeof *ledger
                     ? sys(mmap, 0, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                     : -EINVAL;
    sys(close, fd);
    if (start < 0)
        return NULL;
    if (!memcmp(((struct ledger *)start)->magic, LEDGER_MAGIC, sizeof LEDGER_MAGIC))
        return (struct ledger *)start;
    sys(munmap, start, sizeof *ledger);
    return NULL;
}

void supervisor_connect(void)
{
    char path[2 * NAME_MAX];
    for (const char *list = secure_getenv(LEDGER_VARIABLE); list && *list && !ledger;) {
        size_t length = strcspn(list, ":");
        snprintf(path, sizeof path, "%.*s", (int)length, list);
        ledger = map_ledger(path);
        list += length + (list[length] == ':');
    }
}

struct ledger *supervisor_ledger(void)
{
    return ledger && !load_relaxed(&gave_up) && !atomic_load(&ledger->closed) ? ledger : NULL;
}

void supervisor_announce(void)
{
    atomic_fetch_add(&ledger->unposted, 1);
}

void supervisor_withdraw(void)
{
    atomic_fetch_sub(&ledger->unposted, 1);
}

static struct ledger_finding *post(const struct writer *record)
{
    struct ledger_text text = ledger_add_text(ledger, record->text, record->used);
    uint32_t index = text.length ? atomic_fetch_add(&ledger->finding_count, 1) : LEDGER_FINDINGS;
    if (index >= LEDGER_FINDINGS)
        return NULL;
    ledger->findings[index].record = text;
    atomic_store(&ledger->findings[index].state, FINDING_POSTED);
    return &ledger->findings[index];
}

void supervisor_tell(const struct writer *record)
{
    if (supervisor_ledger())
        post(record);
}

static bool shares_our_stderr(void)
{
    struct stat status = {0};
    return !sys_status_of(STDERR_FILENO, &status) && status.st_dev == ledger->stderr_device &&
           status.st_ino == ledger->stderr_inode;
}

enum answer supervisor_ask(const struct writer *record, struct writer *report)
{
    const struct ledger_finding *finding = post(record);
    if (!finding)
        return ANSWER_NONE;
    supervisor_withdraw(); /* the record speaks for itself */
    uint64_t deadline = now_ns() + SUPERVISOR_PATIENCE_NS;
    while (supervisor_ledger() && atomic_load(&finding->state) != FINDING_ANSWERED) {
        store_relaxed(&gave_up, now_ns() > deadline);
        sys_nap(NS_PER_MS);
    }
    if (atomic_load(&finding->state) != FINDING_ANSWERED)
        return ANSWER_NONE;
    if (finding->suppressed)
        return ANSWER_SUPPRESSED;
    struct ledger_text answer = finding->report;
    const char *text = ledger_text_at(ledger, answer);
    if (text && !shares_our_stderr())
        writer_put(report, "%.*s", (int)answer.length, text);
    return ANSWER_REPORTED;
}
