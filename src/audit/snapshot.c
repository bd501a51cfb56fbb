#include "audit/snapshot.h"

#include "base/options.h"
#include "base/report.h"
#include "base/stats.h"
#include "heap/strike.h"
#include "os/layout.h"
#include "os/pagemap.h"
#include "os/process.h"
#include "os/protections.h"
#include "os/sandbox.h"
#include "os/work.h"
#include "scan/scan.h"

#include <linux/close_range.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Smaller mappings are read in the stop. Those that fork leaves out are nearly all among them. */
#define LARGE_MAPPING_BYTES (1 * MIB)

#define LOOK_AGAIN_NS (500 * NS_PER_US)
#define PATIENCE_NS (60 * NS_PER_S)
enum { FEWEST_HITS = 1 << 16, MOST_HITS = 1 << 22, RECENT_HITS = 1 << 14 };

/* Shared with the child. Audits read no shared mapping. */
static struct findings {
    _Atomic bool whole;
    size_t scanned_bytes, scan_us, count, capacity;
    uintptr_t recent[RECENT_HITS]; /* so that a pointer with many copies is noted once */
    uintptr_t hits[];
} * findings;

static size_t findings_bytes;
static long child;
static _Atomic bool is_open;

/* Before Linux 6.7's PAGEMAP_SCAN, a fork could also lose data that direct I/O was delivering. */
void snapshot_open(void)
{
    if (option(tracker) != TRACKER_AUTO || protects(tags) || sandbox_expects(EXTRA_TRACKER) ||
        !sandbox_allows(EXTRA_SNAPSHOT) || sys(close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) < 0)
        return;
    report_defer_on_this_thread();
    int pagemap = pagemap_open();
    atomic_store(&is_open, pagemap_can_scan(pagemap));
    sys(close, pagemap);
}

static void drop_findings(void)
{
    if (findings)
        sys(munmap, findings, findings_bytes);
    findings = NULL;
    child = 0;
}

void snapshot_close(void)
{
    atomic_store(&is_open, false);
    drop_findings();
}

/* A program's userfaultfd may ask to hear of forks, on a thread that the stop would hold up. */
bool snapshot_is_possible(void)
{
    return load_relaxed(&is_open) && !written_faults_are_served();
}

static scan_kernel *chosen_kernel;
static shadow_hit *strike;

static void note_hit(uintptr_t address, uintptr_t holder)
{
    uintptr_t *recent = &findings->recent[(address >> SPAN_BIT_SHIFT) % RECENT_HITS];
    if (*recent == address)
        return;
    if (findings->count == findings->capacity)
        sys(exit_group, 0);
    *recent = findings->hits[findings->count++] = address;
    strike(address, holder);
}

static bool kernel_noting_hits(const struct shadow *shadow, const scanned_word *words, size_t count,
                               uintptr_t holder)
{
    struct shadow noting = *shadow;
    strike = shadow->hit;
    noting.hit = note_hit;
    return chosen_kernel(&noting, words, count, holder);
}

static scan_kernel *wrap_kernel(scan_kernel *chosen)
{
    chosen_kernel = chosen;
    return kernel_noting_hits;
}

/* Its copy of the heap is cheaper to lose than anything else, should memory run out. */
static void become_expendable(void)
{
    sys(prctl, PR_SET_PDEATHSIG, SIGKILL);
    sys(prctl, PR_SET_NAME, "markus-snapshot");
    int score = sys_open("/proc/self/oom_score_adj", O_WRONLY);
    sys_write_all(score, "1000", sizeof "1000" - 1);
    sys(close, score);
}

static void mark_in_child(const struct roots *roots, const range_set *pages, range_set *needed)
{
    become_expendable();
    LOCAL_RANGES(copied);
    LOCAL_RANGES(unread);
    listing_read_copied(&copied);
    ranges_subtract(needed, &copied);
    if (needed->count || needed->failed)
        return;

    /* Emptying a held block here would leave the program its pointers. */
    struct scan scan = {.stopped = true,
                        .threads = 1,
                        .wrap_kernel = wrap_kernel,
                        .spans = &roots->memory.dense,
                        .unread = &unread,
                        .keep_written = roots_keep_written_here};
    size_t scanned_before = stat_get(bytes_scanned), us_before = stat_get(scan_us);
    bool whole = scan_ranges(&scan, pages);
    findings->scanned_bytes = stat_get(bytes_scanned) - scanned_before;
    findings->scan_us = stat_get(scan_us) - us_before;
    store_release(&findings->whole, whole);
}

static bool map_findings(size_t chosen_bytes)
{
    size_t capacity = clamp_size(chosen_bytes >> SPAN_BIT_SHIFT, FEWEST_HITS, MOST_HITS);
    findings_bytes = sizeof *findings + capacity * sizeof *findings->hits;
    long at = sys(mmap, NULL, findings_bytes, PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    findings = at < 0 ? NULL : (void *)at;
    if (findings)
        findings->capacity = capacity;
    return findings;
}

void snapshot_take(struct roots *roots, size_t chosen_bytes)
{
    LOCAL_RANGES(pages);
    LOCAL_RANGES(needed); /* the child follows hits to any block */
    for_each (mapping, &roots->memory.anonymous) {
        size_t size = mapping->end - mapping->start;
        if (layout_overlaps_blocks(mapping->start, size))
            ranges_add(&needed, mapping->start, mapping->end);
        if (layout_overlaps_blocks(mapping->start, size) || size >= LARGE_MAPPING_BYTES)
            ranges_add(&pages, mapping->start, mapping->end);
    }
    ranges_intersect(&pages, &roots->pages);
    ranges_unite(&needed, &pages);
    if (!roots->memory.listed || roots->memory.pagemap_refused || needed.failed ||
        !sandbox_allows(EXTRA_SNAPSHOT) || !map_findings(chosen_bytes))
        return;

    /* With no signal to send at its end, no wait of the program's sees it. */
    child = sys(clone, CLONE_UNTRACED);
    if (child == 0) {
        mark_in_child(roots, &pages, &needed);
        sys(exit_group, 0);
    }
    if (child < 0)
        drop_findings();
    else
        ranges_subtract(&roots->pages, &pages);
}

/* A tracer's kind of wait, with __WALL, may have taken it first. */
static bool has_ended(int options)
{
    long result = child ? sys(wait4, child, NULL, __WALL | options) : -ECHILD;
    if (result && result != -EINTR)
        child = 0;
    return !child;
}

void snapshot_dismiss(void)
{
    if (has_ended(WNOHANG))
        return;
    sys(kill, child, SIGKILL);
    while (!has_ended(0))
        continue;
}

const char *snapshot_finish(bool wanted)
{
    if (!findings)
        return NULL;
    uint64_t deadline_ns = now_ns() + PATIENCE_NS;
    while (wanted && !has_ended(WNOHANG) && now_ns() < deadline_ns && work_step())
        sys_nap(LOOK_AGAIN_NS);
    snapshot_dismiss();
    bool whole = load_acquire(&findings->whole);
    shadow_hit *hit = strike_shadow(false).hit;
    for (size_t i = 0; whole && i < findings->count; i++)
        hit(findings->hits[i], 0);
    stat_add(bytes_scanned, findings->scanned_bytes);
    stat_add(scan_us, findings->scan_us);
    drop_findings();
    return whole ? NULL : "a copy of the process could not be read whole";
}
