#include "diagnose/detection.h"

#include "base/options.h"
#include "base/report.h"
#include "base/sys.h"
#include "diagnose/closed.h"
#include "diagnose/debug_heap.h"
#include "diagnose/delivery.h"
#include "diagnose/halt.h"
#include "diagnose/helper.h"
#include "diagnose/holders.h"
#include "diagnose/identity.h"
#include "diagnose/images.h"
#include "diagnose/provenance.h"
#include "diagnose/supervisor.h"
#include "diagnose/unwind.h"
#include "os/sandbox.h"
#include "world/handlers.h"

#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/single_threaded.h>

/* A report is over within the first, and a fatal one ends the process within the second after it.
 */
#define REPORT_PATIENCE_NS (2 * HELPER_PATIENCE_NS + SUPERVISOR_PATIENCE_NS)
#define DEATH_PATIENCE_NS (2 * NS_PER_S)

enum { MOST_MODULES = 64, MOST_REMEMBERED = 1024, MOST_REPEATS_SHOWN = 100 };

/* The program's stack may be small, and its heap is not to be trusted. One report uses this at a
 * time. Audits read it like any mapping, so a thread may be stopped on its stack. */
struct desk {
    _Alignas(16) char stack[256 * KIB];
    struct finding finding;
    struct finding_module modules[MOST_MODULES];
    char message[REPORT_BYTES], paths[64 * KIB], record[128 * KIB], text[MIB], answer[MIB];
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
    bool said, suppressed, announced, halted;
};

void *detection_own_handler;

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

bool detection_keeps_records(void)
{
    return option(error_file) || supervisor_ledger();
}

static bool find_module(uintptr_t address, struct finding_module *module)
{
    for (size_t next = 0; closed_next(&next, module);)
        if (address >= module->start && address < module->end)
            return true;
    struct image image;
    if (!image_around(address, &image))
        return false;
    *module = (struct finding_module){image.start, image.end, image.bias,
                                      *image.name ? image.name : (char *)getauxval(AT_EXECFN)};
    return true;
}

static void add_module_around(uintptr_t address)
{
    struct finding *finding = &desk->finding;
    if (finding->module_count < MOST_MODULES && !finding_module(finding, address))
        finding->module_count += find_module(address, &finding->modules[finding->module_count]);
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
    if (job->halted && debug_heap_has(finding->block) && finding->freed.depth)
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
    identity_describe(finding);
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

/* Returns whether the command has dealt with it. What the process writes to its own standard error
 * is what a test runner shows beside the test. */
static bool ask_supervisor(struct job *job, const struct writer *record)
{
    struct writer report = {.text = desk->answer, .size = sizeof desk->answer};
    enum answer answer = supervisor_ask(record, &report);
    job->suppressed = answer == ANSWER_SUPPRESSED;
    if (report.used)
        deliver_to_stderr(report.text);
    return answer != ANSWER_NONE;
}

static bool ask_helper(struct job *job, const struct writer *record, struct writer *text)
{
    bool named = helper_ask(path_around((uintptr_t)complete), record, text);
    job->suppressed = named && !text->used;
    return named;
}

static void publish(struct job *job)
{
    const struct finding *finding = &desk->finding;
    struct writer record = {.text = desk->record, .size = sizeof desk->record};
    struct writer text = {.text = desk->text, .size = sizeof desk->text};
    finding_write_record(&record, finding);
    bool recorded = deliver_record(&record);
    if (finding->notice) {
        supervisor_tell(&record);
        return;
    }

    bool named = option(suppress_file) && ask_helper(job, &record, &text);
    if (job->announced && job->suppressed)
        supervisor_withdraw();
    else if (job->announced)
        recorded |= ask_supervisor(job, &record);
    if (job->suppressed || (recorded && !option(report_file) && !option(report_journal)))
        return;
    if (!option(suppress_file) && option(report_names))
        named = ask_helper(job, &record, &text);
    if (job->suppressed)
        return;
    bool json = option(report_format) == REPORT_JSON;
    if (!named)
        (json ? finding_write_json : finding_write_text)(&text, finding, NULL);
    if (!recorded)
        say_first_line(job);
    if (!deliver_report(&text, finding) && !recorded)
        deliver_to_stderr(json ? text.text : text.text + strcspn(text.text, "\n") + 1);
}

static void announce(struct job *job)
{
    job->announced = job->bug.gravity != BUG_UNKNOWN && supervisor_ledger();
    if (job->announced)
        supervisor_announce();
}

static bool goes_on(const struct job *job)
{
    return job->bug.gravity == BUG_HANDLED ||
           (job->bug.gravity == BUG_SURVIVABLE &&
            (job->suppressed || option(on_error) == ON_ERROR_CONTINUE));
}

/* For a bug that may be fatal, and to see the other threads' stacks. One of them might be stopped
 * with the loader's lock, so the report must not need that. */
static bool wants_halt(const struct job *job)
{
    return job->bug.gravity != BUG_UNKNOWN && (!goes_on(job) || debug_heap_has(job->bug.address)) &&
           (images_need_no_lock() || __libc_single_threaded);
}

/* Whether more is to run before the end, which may wait for the other threads. */
static bool has_last_words(const struct job *job)
{
    struct kernel_action action = {0};
    if (!job->bug.context)
        sys_signal_action(SIGABRT, NULL, &action);
    return option(dangling_file) ||
           (action.handler && handlers_unwrap(action.handler) != detection_own_handler);
}

static void work_at_desk(void *context)
{
    struct job *job = context;
    struct finding *finding = &desk->finding;
    vsnprintf(desk->message, sizeof desk->message, job->format, *job->values);
    *finding = (struct finding){.message = desk->message,
                                .access = job->bug.access,
                                .pid = (uint64_t)sys_getpid(),
                                .notice = job->bug.gravity == BUG_UNKNOWN,
                                .here.thread = (uint32_t)sys_gettid(),
                                .modules = desk->modules};
    unwind_distrust_stack();
    if (!finding->notice)
        unwind_seek(&job->frame, job->bug.caller);
    finding->here.depth = unwind_list(job->frame, finding->here.frames, TRACE_FRAMES);
    if (job->bug.address)
        provenance_recall(job->bug.address, finding);

    uint64_t fingerprint = mix_in((uintptr_t)job->format, &finding->here);
    fingerprint = mix_in(mix_in(fingerprint, &finding->freed), &finding->allocated);
    const struct memory *memory = recall(fingerprint);
    if (memory) {
        job->suppressed = memory->suppressed;
        if (!job->suppressed && desk->repeats++ < MOST_REPEATS_SHOWN && !detection_keeps_records())
            say_first_line(job);
        return;
    }
    announce(job);
    job->halted = wants_halt(job) && halt_begin();
    if (!detection_keeps_records() && !option(suppress_file))
        say_first_line(job);
    complete(job);
    publish(job);
    desk->memories[desk->remembered++ % MOST_REMEMBERED] =
        (struct memory){fingerprint, job->suppressed};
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
    if (seated && (desk || (desk = sys_map_anywhere(sizeof *desk)))) {
        arch_call_on_stack(work_at_desk, &job, desk->stack + sizeof desk->stack);
    } else if (bug.gravity != BUG_UNKNOWN) {
        announce(&job);
        report_values(format, *values);
    }

    bool survived = goes_on(&job);
    if (job.halted && (survived || has_last_words(&job)))
        halt_end();
    if (!survived) {
        fatal_here = true;
        store_relaxed(&dying_since_ns, now_ns());
        store_release(&dying_process, sys_getpid());
    }
    if (seated)
        store_release(&occupant, 0);
    sys_signal_mask(SIG_SETMASK, mask);
    errno = saved_errno;
    return survived;
}

bool detection_report(struct bug bug, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    bool survived = report_list(bug, format, &values);
    va_end(values);
    return survived;
}

static void explain(const void *address, const void *caller, const char *format, va_list *values)
{
    report_list((struct bug){BUG_FATAL, (uintptr_t)address, .caller = caller}, format, values);
}

void detection_init(void)
{
    report_explainer = explain;
}
