#include "summary.h"

#include "text.h"
#include "writer.h"

#include <inttypes.h>
#include <stdio.h>

/* In whole numbers, because printing a double may allocate. */
static struct amount quotient(uint64_t value, uint64_t divisor, const char *unit)
{
    struct amount amount;
    uint64_t hundredths = (uint64_t)(((__uint128_t)value * 100 + divisor / 2) / divisor);
    uint64_t tenths = (hundredths + 5) / 10;
    if (divisor == 1 || tenths >= 1000)
        snprintf(amount.text, sizeof amount.text, "%" PRIu64 "%s", (hundredths + 50) / 100, unit);
    else if (hundredths >= 1000)
        snprintf(amount.text, sizeof amount.text, "%d.%d%s", (int)tenths / 10, (int)tenths % 10,
                 unit);
    else
        snprintf(amount.text, sizeof amount.text, "%d.%02d%s", (int)hundredths / 100,
                 (int)hundredths % 100, unit);
    return amount;
}

struct amount amount_of_bytes(uint64_t bytes)
{
    static const char units[][5] = {" B", " KiB", " MiB", " GiB", " TiB"};
    size_t unit = 0;
    while (unit + 1 < sizeof units / sizeof *units && bytes >> 10 * (unit + 1))
        unit++;
    return quotient(bytes, (uint64_t)1 << 10 * unit, units[unit]);
}

struct amount amount_of_time(uint64_t us)
{
    static const struct {
        uint64_t from_us, unit_us;
        char name[6];
    } units[] = {
        {172800000000, 86400000000, " days"},
        {7200000000, 3600000000, " h"},
        {120000000, 60000000, " min"},
        {1000000, 1000000, " s"},
        {0, 1000, " ms"},
    };
    size_t unit = 0;
    while (us < units[unit].from_us)
        unit++;
    return quotient(us, units[unit].unit_us, units[unit].name);
}

struct amount amount_of_share(uint64_t part, uint64_t whole)
{
    enum { PRECISION = 1000000 };
    uint64_t share = whole ? (uint64_t)((__uint128_t)part * 100 * PRECISION / whole) : 0;
    return quotient(share, PRECISION, "%");
}

static uint64_t bytes_after(const char *status, const char *label)
{
    return text_number_after(status, label, 10) << 10;
}

void summary_read_memory(struct summary *summary, const char *status)
{
    summary->resident_bytes = bytes_after(status, "\nVmRSS:");
    summary->peak_bytes = bytes_after(status, "\nVmHWM:");
    summary->shared_bytes = bytes_after(status, "\nRssShmem:");
}

void summary_count_views_once(struct summary *summary, const char *rollup)
{
    uint64_t unshared = summary->resident_bytes - summary->shared_bytes;
    summary->resident_bytes = *rollup ? unshared + bytes_after(rollup, "\nPss_Shmem:") : 0;
    summary->peak_bytes = 0;
}

static void write_memory(const struct summary *summary, struct writer *out)
{
    const struct markus_stats *stats = &summary->stats;
    if (summary->peak_bytes)
        writer_put(out, "  memory      %s at its peak, %s resident now\n",
                   amount_of_bytes(summary->peak_bytes).text,
                   amount_of_bytes(summary->resident_bytes).text);
    else if (summary->resident_bytes)
        writer_put(out, "  memory      %s resident now\n",
                   amount_of_bytes(summary->resident_bytes).text);
    writer_put(out, "  live        %s\n", amount_of_bytes(stats->bytes_live).text);
    writer_put(out, "  quarantine  %s", amount_of_bytes(stats->bytes_quarantined).text);
    if (stats->bytes_unmapped)
        writer_put(out, "; %s of it takes no memory", amount_of_bytes(stats->bytes_unmapped).text);
    if (stats->bytes_held)
        writer_put(out, "; %s is still pointed to", amount_of_bytes(stats->bytes_held).text);
    writer_put(out, "\n  freed       %s in all", amount_of_bytes(stats->bytes_freed).text);
    if (stats->bytes_released)
        writer_put(out, "; %s of it cleared for reuse",
                   amount_of_share(stats->bytes_released, stats->bytes_freed).text);
    writer_put(out, "\n");
}

static void write_time(const struct summary *summary, struct writer *out)
{
    const struct markus_stats *stats = &summary->stats;
    if (!stats->audits && !stats->abandoned_audits) {
        writer_put(out, "  audits      %s\n",
                   summary->debugging ? "none, as the debugging heap uses no address twice"
                                      : "none was needed");
        return;
    }
    writer_put(out, "  audits      %" PRIu64 ", in %s (%s of the time)", stats->audits,
               amount_of_time(stats->audit_us).text,
               amount_of_share(stats->audit_us, summary->elapsed_us).text);
    if (stats->abandoned_audits)
        writer_put(out, "; %" PRIu64 " more could not finish", stats->abandoned_audits);
    writer_put(out, "\n  pauses      %" PRIu64 ", in %s (%s of the time); the longest %s\n",
               stats->pauses, amount_of_time(stats->pause_total_us).text,
               amount_of_share(stats->pause_total_us, summary->elapsed_us).text,
               amount_of_time(stats->pause_max_us).text);
    if (stats->throttled_us)
        writer_put(out, "  waits       %s outside the pauses, summed over the threads\n",
                   amount_of_time(stats->throttled_us).text);
}

void summary_write(const struct summary *summary, char text[static SUMMARY_BYTES])
{
    struct writer out = {.size = SUMMARY_BYTES};
    out.text = text;
    write_memory(summary, &out);
    write_time(summary, &out);
}
