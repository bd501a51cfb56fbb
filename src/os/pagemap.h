/* Asks the kernel about pages. Each function adds its answer to `found`, and returns 0 or -errno.
 * Locks: as for range sets. */
#ifndef MARKUS_OS_PAGEMAP_H
#define MARKUS_OS_PAGEMAP_H

#include "os/ranges.h"

enum page_query {
    PAGES_EXISTING,  /* pages that are present or swapped, other than guards and the zero page */
    PAGES_OWN,       /* the same without those of files, which is several times slower to tell */
    PAGES_RESIDENT,  /* those of PAGES_OWN that are present */
    PAGES_PRESENT,   /* those of PAGES_EXISTING that are present */
    PAGES_UNTRACKED, /* those of PAGES_OWN in mappings that no userfaultfd tracks */
    PAGES_UNARMED,   /* pages that are not armed, perhaps with some that do not exist; very quick */
    PAGES_REARMED,   /* the same in tracked mappings, and arms them */
};

/* A descriptor for the pagemap of this process, or -errno. */
int pagemap_open(void);

/* By the PAGEMAP_SCAN ioctl of Linux 6.7, which is not a basic system call. */
bool pagemap_can_scan(int fd);
long pagemap_scan(int fd, enum page_query query, struct range range, range_set *found);

/* Whether the kernel says that no file is mapped in the range, which takes Linux 6.11 and a
 * descriptor. Only where pagemap_can_scan. */
bool pagemap_finds_no_file(struct range range);

/* Whether an emulator is giving the program larger pages than the kernel has. */
bool pagemap_has_smaller_pages(int fd);

/* PAGES_OWN by reading the file, at a cost that follows the size of the range. The answer may
 * include the zero page, so `certain_bytes` gains only the pages that cannot be that. */
long pagemap_read(int fd, struct range range, range_set *found, size_t *certain_bytes);

/* Those parts of `pages` that can be read without waiting for a userfaultfd. Takes a descriptor and
 * a call for each page, and faults the page in if it can. */
long pagemap_try_reading(const range_set *pages, range_set *found);

/* A superset of PAGES_OWN without the file. mincore calls a swapped page absent, so this answers
 * only on a machine that has no swap space at all. gVisor's calls every page resident. Not
 * basic system calls. */
bool pagemap_can_guess(void);
long pagemap_guess(struct range range, range_set *found);

#endif
