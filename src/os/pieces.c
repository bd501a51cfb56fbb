#include "os/pieces.h"

#include "base/report.h"
#include "base/sys.h"
#include "os/pages.h"

#include <sys/mman.h>

enum { MOST_FAILURES = 100 };

/* Asks to grow it in place, which fails for lack of room only after the range has been accepted. */
static long probe(uintptr_t start, size_t size)
{
    size = align_up(size, page_bytes);
    long result = sys(mremap, start, size, size + page_bytes, 0);
    if (result >= 0)
        pages_unmap(start + size, page_bytes);
    return result >= 0 || result == -ENOMEM || result == -EAGAIN ? 0 : result;
}

static bool is_one_piece(uintptr_t start, size_t size)
{
    return probe(start, size) == 0;
}

bool pieces_are_several(uintptr_t start, size_t size)
{
    return probe(start, size) == -EFAULT;
}

/* Where the piece that holds `start` ends, at `end` at the latest. `start` if there is none. */
static uintptr_t piece_end(uintptr_t start, uintptr_t end)
{
    uintptr_t known = start;
    for (uintptr_t guess = end; known < end; guess = align_up((known + end) / 2, page_bytes))
        if (is_one_piece(start, guess - start))
            known = guess;
        else
            end = guess - page_bytes;
    return known;
}

/* Returns 0 if the range has a hole. */
static uintptr_t last_piece(uintptr_t start, uintptr_t end)
{
    for (uintptr_t next; (next = piece_end(start, end)) != start; start = next)
        if (next == end)
            return start;
    return 0;
}

/* The last piece goes first, since its growth is what may be refused. */
static long move(const struct remap *request, uintptr_t last, uintptr_t end)
{
    int flags = request->flags | MREMAP_FIXED;
    uintptr_t shift = request->target - request->start;
    long result = sys(mremap, last, end - last, request->start + request->new_size - last, flags,
                      last + shift);
    if (result < 0)
        return result;

    /* There is no way back, since another thread may have mapped the addresses that were left. */
    int failures = 0;
    for (uintptr_t at = request->start; at < last;) {
        size_t size = piece_end(at, last) - at;
        if (size && sys(mremap, at, size, size, flags, at + shift) >= 0) {
            at += size;
            failures = 0;
        } else if (++failures == MOST_FAILURES) {
            report_fatal("the kernel moved only part of the mapping at %p", (void *)at);
        }
    }
    return (long)request->target;
}

static long move_anywhere(struct remap *request, uintptr_t last, uintptr_t end)
{
    long room = sys(mmap, 0, request->new_size, PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room < 0)
        return room;
    request->target = (uintptr_t)room;
    long result = move(request, last, end);
    if (result >= 0)
        return result;
    /* The kernel may have unmapped the last piece's place, which another thread can then take. */
    bool intact = is_one_piece(request->target, request->new_size);
    pages_unmap(request->target, intact ? request->new_size : last - request->start);
    return result;
}

long pieces_remap(struct remap request)
{
    request.size = align_up(request.size, page_bytes);
    request.new_size = align_up(request.new_size, page_bytes);
    uintptr_t end = request.start + min_size(request.size, request.new_size);
    uintptr_t last = last_piece(request.start, end);
    if (!last)
        return -EFAULT;

    if (request.flags & MREMAP_FIXED) {
        if (request.target < request.start + request.size &&
            request.start < request.target + request.new_size)
            return -EINVAL;
        long result = move(&request, last, end);
        if (result >= 0 && request.size > request.new_size)
            pages_unmap(end, request.size - request.new_size);
        return result;
    }
    if (!(request.flags & MREMAP_DONTUNMAP)) {
        long grown = sys(mremap, last, end - last, request.start + request.new_size - last, 0);
        if (grown >= 0 || !(request.flags & MREMAP_MAYMOVE))
            return grown >= 0 ? (long)request.start : grown;
    }
    return move_anywhere(&request, last, end);
}
