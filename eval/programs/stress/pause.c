/* pause [LIVE_MIB [STEPS [FORK_MS]]]: stalls and cost per step while short-lived blocks churn
 * beside a large live heap. With FORK_MS, it also forks that often.
 *
 * The live heap is a randomly linked graph of 56-byte nodes. One step in 256 replaces a node in
 * its first tenth; the others free a block that lived for 1024 steps. */
#include "../bench.h"

#include <signal.h>
#include <unistd.h>

enum { STEPS_PER_SAMPLE = 256, YOUNG = 1024, NODE_FOOTPRINT_BYTES = 64 };

struct node {
    struct node *links[2];
    uint64_t payload[5];
};

static struct node **nodes;
static char *young[YOUNG];

int main(int argc, char **argv)
{
    size_t count = argument(argc, argv, 1, 1024) * MIB / NODE_FOOTPRINT_BYTES, hot = count / 10;
    size_t steps = argument(argc, argv, 2, 30000000), fork_ms = argument(argc, argv, 3, 0);
    uint64_t random = 1, sum = 0;
    nodes = allocate(count * sizeof(struct node *));
    for (size_t i = 0; i < count; i++) {
        nodes[i] = allocate_zeroed(1, sizeof **nodes);
        nodes[i]->payload[0] = i;
    }
    for (size_t i = 0; i < count; i++)
        for (int k = 0; k < 2; k++)
            nodes[i]->links[k] = nodes[hot + next_random(&random) % (count - hot)];

    signal(SIGCHLD, SIG_IGN);
    double start = now_ms(), last = start, forked = start, longest = 0, stalled = 0;
    for (size_t step = 1; step <= steps; step++) {
        free(young[step % YOUNG]);
        young[step % YOUNG] = allocate(24 + next_random(&random) % 200);
        young[step % YOUNG][0] = 1;
        if (step % STEPS_PER_SAMPLE)
            continue;

        size_t i = random_below(&random, hot);
        struct node *replacement = allocate(sizeof *replacement);
        *replacement = *nodes[i];
        free(nodes[i]);
        nodes[i] = replacement;
        sum += replacement->payload[0];

        if (fork_ms && last - forked > (double)fork_ms) {
            if (fork() == 0)
                _exit(0);
            forked = now_ms();
        }
        double now = now_ms();
        if (now - last > longest)
            longest = now - last;
        if (now - last > 1)
            stalled += now - last;
        last = now;
    }
    report_metric("ns_per_step", (last - start) * 1e6 / (double)steps);
    report_metric("longest_stall_ms", longest);
    report_metric("stalled_ms", stalled);
    report_checksum(sum);
    return 0;
}
