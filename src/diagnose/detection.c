#include "diagnose/detection.h"

#include "base/options.h"
#include "base/report.h"
#include "base/sys.h"
#include "diagnose/debug_heap.h"
#include "diagnose/delivery.h"
#include "diagnose/helper.h"
#include "diagnose/history.h"
#include "diagnose/holders.h"
#include "diagnose/images.h"
#include "diagnose/unwind.h"
#include "os/sandbox.h"

#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* A report is over within the first, and a fatal one ends the process within the second after it.
 */
#define REPORT_PATIENCE_NS (2 * HELPER_PATIENCE_NS)
#define DEATH_PATIENCE_NS (2 * NS_PER_S)

enum { MOST_REMEMBERED = 1024, MOST_REPEATS_SHOWN = 100 };

/* The program's stack may be small, and its heap is not to be trusted. One report uses this at a
 * time. Audits read it like any mapping, so a thread may be stopped on its stack. */
struct desk {
    _Alignas(16) char stack[256 * KIB];
    struct finding finding;
    char message[REPORT_BYTES], name[256], paths[64 * KIB], record[128 * KIB], text[MIB];
    size_t paths_used, repeats, remembered;
    struct memory {
        uint64_t fingerprint;
        bool suppressed;
    } memories[MOST_REMEMBERED];
};

struct job {
    struct bug bug;
    struct frame frame;
    const char *format;
    va_list *values;
    bool said, suppressed;
};

static struct desk *desk;

/* The process and the thread that has the desk, so that a forked child can tell that it is free. */
static _Atomic uint64_t occupant;
static _Atomic uint64_t dying_since_ns;
static _Atomic pid_t dying_process;
static THREAD_LOCAL bool fatal_here;

static uint64_t my_token(void)
{
    return (uint64_t)sys_getpid() << 32 | (uint32_t)sys_gettid();
}

static bool is_other_thread(uint64_t token, uint64_t mine)
{
    return token >> 32 == mine >> 32 && token != mine;
}

static bool death_is_near(uint64_t mine)
{
    return !fatal_here && (uint64_t)load_acquire(&dying_process) == mine >> 32 &&
           now_ns() - load_relaxed(&dying_since_ns) < DEATH_PATIENCE_NS;
}

/* Waits until no other thread is reporting. Returns whether it did, and if asked took the desk. */
static bool await_turn(bool take)
{
    uint64_t mine = my_token(), deadline = now_ns() + REPORT_PATIENCE_NS;
    for (uint64_t seen; (seen = load_acquire(&occupant)) != mine && now_ns() < deadline;) {
        if (is_other_thread(seen, mine) || death_is_near(mine))
            sys_nap(NS_PER_MS);
        else if (!take || atomic_compare_exchange_strong(&occupant, &seen, mine))
            return true;
    }
    return false;
}

void detection_await(void)
{
    if (load_acquire(&occupant) || load_acquire(&dying_process))
        await_turn(false);
}

bool detection_is_fatal_here(void)
{
    return fatal_here;
}

static void add_module_around(uintptr_t address)
{
    struct finding *finding = &desk->finding;
    struct image module;
    if (finding->module_count < FINDING_MODULES && !finding_module(finding, address) &&
        image_around(address, &module))
        finding->modules[finding->module_count++] =
            (struct finding_module){module.start, module.end, module.bias,
                                    *module.name ? module.name : (char *)getauxval(AT_EXECFN)};
}

static void add_modules_of(const struct trace *trace)
{
    for (size_t i = 0; i < trace->depth; i++)
        add_module_around(trace->frames[i] - 1);
}

/* The loader's names may be relative to a directory that the program has left. */
static void take_path(const struct mapping *mapping, void *unused)
{
    (void)unused;
    struct finding_module *module = (void *)finding_module(&desk->finding, mapping->start);
    if (!module || module->start != mapping->start || !mapping->path ||
        strlen(mapping->path) >= sizeof desk->paths - desk->paths_used)
        return;
    size_t size = strlen(mapping->path) + 1;
    module->path = memcpy(desk->paths + desk->paths_used, mapping->path, size);
    desk->paths_used += size;
}

static const char *path_around(uintptr_t address)
{
    const struct finding_module *module = finding_module(&desk->finding, address);
    return module && module->path ? module->path : "?";
}

static void complete(const struct job *job)
{
    struct finding *finding = &desk->finding;
    if (debug_heap_has(finding->block) && finding->freed.depth)
        holders_find(finding, job->frame, (struct range){(uintptr_t)desk, (uintptr_t)(desk + 1)});
    add_module_around(getauxval(AT_PHDR));
    add_module_around((uintptr_t)complete);
    add_modules_of(&finding->here);
    add_modules_of(&finding->freed);
    add_modules_of(&finding->allocated);
    for (size_t i = 0; i < finding->holder_count; i++) {
        add_module_around(finding->holders[i].at);
        add_modules_of(&finding->holders[i].trace);
    }
    desk->paths_used = 0;
    if (!sandbox_is_brokered())
        images_each_mapping(take_path, NULL);
    snprintf(desk->name, sizeof desk->name, "%s", program_invocation_short_name);
    finding->name = desk->name;
    finding->program = path_around(getauxval(AT_PHDR));
    finding->time = clock_ns(CLOCK_REALTIME) / NS_PER_S;
}

static void say_first_line(struct job *job)
{
    char line[REPORT_BYTES + sizeof "markus: \n"];
    snprintf(line, sizeof line, "markus: %s\n", desk->message);
    if (!job->said && job->bug.gravity != BUG_UNKNOWN)
        deliver_to_stderr(line);
    job->said = true;
}

static uint64_t mix_in(uint64_t hash, const struct trace *trace)
{
    return unwind_hash(hash, trace->frames, trace->depth) + 1;
}

/* A program that goes on may meet one bug without end. Returns NULL if this is news. */
static struct memory *recall(uint64_t fingerprint)
{
    for (size_t i = 0; i < min_size(desk->remembered, MOST_REMEMBERED); i++)
        if (desk->memories[i].fingerprint == fingerprint)
            return &desk->memories[i];
    return NULL;
}

static void publish(struct job *job)
{
    const struct finding *finding = &desk->finding;
    struct writer record = {.text = desk->record, .size = sizeof desk->record};
    struct writer text = {.text = desk->text, .size = sizeof desk->text};
    finding_write_record(&record, finding);
    bool recorded = deliver_record(&record);
    bool wanted = !recorded || option(report_file) || option(report_journal);
    if (finding->notice)
        return;

    bool named = ((wanted && option(report_names)) || option(suppress_file)) &&
                 helper_ask(path_around((uintptr_t)complete), &record, &text);
    job->suppressed = named && !text.used;
    if (job->suppressed || !wanted)
        return;
    bool json = option(report_format) == REPORT_JSON;
    if (!named)
        (json ? finding_write_json : finding_write_text)(&text, finding, NULL);
    if (!recorded)
        say_first_line(job);
    if (!deliver_report(&text, finding) && !recorded)
        deliver_to_stderr(json ? text.text : text.text + strcspn(text.text, "\n") + 1);
}

static void work_at_desk(void *context)
{
    struct job *job = context;
    struct finding *finding = &desk->finding;
    vsnprintf(desk->message, sizeof desk->message, job->format, *job->values);
    bool at_once = !option(error_file) && !option(suppress_file);
    if (at_once && desk->repeats < MOST_REPEATS_SHOWN)
        say_first_line(job);

    *finding = (struct finding){.message = desk->message,
                                .access = job->bug.access,
                                .pid = (uint64_t)sys_getpid(),
                                .notice = job->bug.gravity == BUG_UNKNOWN,
                                .here.thread = (uint32_t)sys_gettid()};
    unwind_distrust_stack();
    if (!finding->notice)
        unwind_seek(&job->frame, job->bug.caller);
    finding->here.depth = unwind_list(job->frame, finding->here.frames, TRACE_FRAMES);
    if (job->bug.address)
        history_recall(job->bug.address, finding);

    uint64_t fingerprint = mix_in((uintptr_t)job->format, &finding->here);
    fingerprint = mix_in(mix_in(fingerprint, &finding->freed), &finding->allocated);
    const struct memory *memory = recall(fingerprint);
    if (memory) {
        job->suppressed = memory->suppressed;
        if (!job->suppressed && desk->repeats++ < MOST_REPEATS_SHOWN && !option(error_file))
            say_first_line(job);
        return;
    }
    if (at_once)
        say_first_line(job);
    complete(job);
    publish(job);
    desk->memories[desk->remembered++ % MOST_REMEMBERED] =
        (struct memory){fingerprint, job->suppressed};
}

static bool set_up_desk(void)
{
    long start = desk ? (long)desk
                      : sys(mmap, 0, sizeof *desk, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    desk = start < 0 ? NULL : (struct desk *)start;
    return desk;
}

static NOINLINE bool report_list(struct bug bug, const char *format, va_list *values)
{
    int saved_errno = errno;
    struct job job = {bug, .format = format, .values = values};
    if (bug.context)
        job.frame = frame_of_context(bug.context);
    else
        frame_of_caller(&job.frame);
    report_take_stderr();
    uint64_t mask = sys_signal_mask(SIG_BLOCK, DEFERRABLE_SIGNALS);
    bool seated = await_turn(true);
    if (seated && set_up_desk())
        arch_call_on_stack(work_at_desk, &job, desk->stack + sizeof desk->stack);
    else if (bug.gravity != BUG_UNKNOWN)
        report_values(format, *values);

    bool goes_on =
        bug.gravity == BUG_HANDLED || (bug.gravity == BUG_SURVIVABLE &&
                                       (job.suppressed || option(on_error) == ON_ERROR_CONTINUE));
    if (!goes_on) {
        fatal_here = true;
        store_relaxed(&dying_since_ns, now_ns());
        store_release(&dying_process, sys_getpid());
    }
    if (seated)
        store_release(&occupant, 0);
    sys_signal_mask(SIG_SETMASK, mask);
    errno = saved_errno;
    return goes_on;
}

bool detection_report(struct bug bug, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    bool goes_on = report_list(bug, format, &values);
    va_end(values);
    return goes_on;
}

static void explain(const void *address, const void *caller, const char *format, va_list *values)
{
    report_list((struct bug){BUG_FATAL, (uintptr_t)address, .caller = caller}, format, values);
}

void detection_init(void)
{
    report_explainer = explain;
}
