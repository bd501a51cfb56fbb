#include "keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/child.h"
#include "common/program.h"
#include "common/support.h"

/* Anybody who knows the name may open the file, since a process may become another user before it
 * starts a program. The name is a secret, which only the environment of the run has. */
enum { DIRECTORY_MODE = 0711, FILE_MODE = 0666 };

/* TMPDIR may be closed to other users, and tests tend to clear /tmp. */
static char *make_directory(void)
{
    char name[] = "/dev/shm/markus-XXXXXX";
    return mkdtemp(name) ? text_format("%s", name) : child_make_directory();
}

struct keeper keeper_open(void)
{
    uint64_t secret[2];
    if (getentropy(secret, sizeof secret) != 0)
        fail("cannot get random numbers: %s", strerror(errno));
    struct keeper keeper = {.directory = make_directory()};
    keeper.path =
        text_format("%s/%016" PRIx64 "%016" PRIx64, keeper.directory, secret[0], secret[1]);
    int file = open(keeper.path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (file < 0 || fchmod(file, FILE_MODE) != 0 || chmod(keeper.directory, DIRECTORY_MODE) != 0 ||
        write(file, LEDGER_MAGIC, sizeof LEDGER_MAGIC) < 0 ||
        ftruncate(file, sizeof *keeper.ledger) != 0 ||
        (keeper.ledger = mmap(NULL, sizeof *keeper.ledger, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                              0)) == MAP_FAILED) {
        int cause = errno;
        unlink(keeper.path);
        rmdir(keeper.directory);
        fail("cannot make a file in %s: %s", keeper.directory, strerror(cause));
    }
    struct stat status = {0};
    fstat(STDERR_FILENO, &status);
    keeper.ledger->stderr_device = status.st_dev;
    keeper.ledger->stderr_inode = status.st_ino;

    /* The second way is for a process that has mounted something over the first. */
    SCOPED char *paths = text_format("%s:/proc/%d/fd/%d", keeper.path, getpid(), file);
    if (setenv(LEDGER_VARIABLE, paths, true) != 0)
        fail("cannot set %s: %s", LEDGER_VARIABLE, strerror(errno));
    return keeper;
}

static void answer(struct ledger *ledger, struct ledger_finding *posted, struct findings *findings)
{
    struct ledger_text record = posted->record;
    const char *bytes = ledger_text_at(ledger, record);
    SCOPED char *text = text_format("%.*s", bytes ? (int)record.length : 0, bytes ? bytes : "");
    SCOPED char *report = NULL;
    struct record_file file = {RECORD_OF_BUG, "a process's record", .rest = text};
    struct record bug = {0};
    bool readable = record_read(&file, &bug);
    findings->errors += !readable;
    posted->suppressed = readable && findings_report(findings, &bug.finding, &report);
    record_free(&bug);
    if (report)
        posted->report = ledger_add_text(ledger, report, strlen(report));
    atomic_store(&posted->state, FINDING_ANSWERED);
}

void keeper_answer(struct keeper *keeper, struct findings *findings)
{
    struct ledger *ledger = keeper->ledger;
    uint32_t count = atomic_load(&ledger->finding_count);
    for (uint32_t i = keeper->answered; i < count && i < LEDGER_FINDINGS; i++) {
        uint32_t state = atomic_load(&ledger->findings[i].state);
        if (state == FINDING_POSTED)
            answer(ledger, &ledger->findings[i], findings);
        keeper->answered += i == keeper->answered && state != FINDING_FILLING;
    }
}

static char *reason_for(const char *program, enum launch_state state)
{
    if (state == LAUNCH_LET_GO)
        return text_format("it was given another " LEDGER_VARIABLE);
    if (state == LAUNCH_EXCLUDED)
        return text_format("the option exclude names it");
    if (state == LAUNCH_OWN_MALLOC)
        return text_format("it has a malloc of its own");
    if (state == LAUNCH_DEBUG_OFF)
        return text_format("it has debug=0, or is compiled with bounds and without tags");
    SCOPED char *path = program_find(program);
    struct outlook outlook = path ? program_outlook(path, program_caller()) : (struct outlook){0};
    free(outlook.executable);
    return outlook.obstacle
               ? outlook.obstacle
               : text_format(
                     "it did not load the library, could not reach us, or was killed at once");
}

static void add_escape(struct tally *tally, const struct ledger_launch *launch,
                       enum launch_state state)
{
    char *program = text_format("%.*s", LEDGER_PATH_BYTES, launch->path);
    for (size_t i = 0; i < tally->escape_count; i++) {
        if (strcmp(tally->escapes[i].program, program) == 0) {
            tally->escapes[i].count++;
            free(program);
            return;
        }
    }
    *ARRAY_APPEND(tally->escapes, tally->escape_count) =
        (struct escape){program, reason_for(program, state), 1};
}

static size_t at_least_zero(int32_t count)
{
    return count > 0 ? (size_t)count : 0;
}

struct tally keeper_close(struct keeper *keeper, struct findings *findings)
{
    struct ledger *ledger = keeper->ledger;
    atomic_store(&ledger->closed, true);
    unlink(keeper->path);
    rmdir(keeper->directory);
    /* In this order, a bug that is being posted just now counts at least once. */
    struct tally tally = {.checked = at_least_zero(atomic_load(&ledger->checked)),
                          .undescribed = at_least_zero(atomic_load(&ledger->unposted))};
    keeper_answer(keeper, findings);
    for (uint32_t i = 0; i < ledger_launch_count(ledger); i++) {
        enum launch_state state = atomic_load(&ledger->launch_states[i]);
        if (state != LAUNCH_VACANT && state != LAUNCH_FILLING)
            add_escape(&tally, &ledger->launches[i], state);
    }
    if (atomic_load(&ledger->launch_count) > LEDGER_LAUNCHES)
        *ARRAY_APPEND(tally.escapes, tally.escape_count) = (struct escape){
            text_format("..."), text_format("there were too many to list them all"), 1};
    return tally;
}
