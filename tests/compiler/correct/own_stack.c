/* Locals lie on the stack that the program runs on, where it may look for them, switch away from
 * them, and abandon them. */
#include "case.h"

#include <pthread.h>
#include <setjmp.h>
#include <ucontext.h>

enum { STACK_BYTES = 256 << 10, BUFFER_BYTES = 16 << 10 };

#define UNSEEN __attribute__((noinline, disable_sanitizer_instrumentation))

/* As a conservative collector would. */
UNSEEN static int is_on_stack(uintptr_t hidden, void **end)
{
    for (void **at = __builtin_frame_address(0); at < end; at++)
        if (~(uintptr_t)*at == hidden)
            return 1;
    return 0;
}

NOINLINE static void scan_finds_locals(void **end)
{
    void *objects[64];
    ((void **)opaque(objects))[40] = (void *)0x1234567890;
    CHECK(is_on_stack(~(uintptr_t)0x1234567890, end) && opaque(objects));
    CHECK((char *)objects < (char *)end && (char *)end - (char *)objects < 4096);
}

static void *landing[5];
static volatile size_t sixty = 60;

NOINLINE static void abandon(int depth)
{
    char fixed[100], variable[sixty];
    opaque(fixed), opaque(variable);
    if (!depth)
        __builtin_longjmp(landing, 1);
    abandon(depth - 1);
    opaque(fixed);
}

static void *fill(void *buffer)
{
    for (volatile char *at = buffer; at < (char *)buffer + BUFFER_BYTES; at += 8)
        *at = *at;
    return memset(buffer, 1, BUFFER_BYTES);
}

NOINLINE static void reuse(int on_thread)
{
    char buffer[BUFFER_BYTES];
    pthread_t thread;
    if (on_thread)
        CHECK(!pthread_create(&thread, NULL, fill, buffer) && !pthread_join(thread, NULL));
    else
        fill(opaque(buffer));
}

UNSEEN static void reuse_in_plain_code(void)
{
    char buffer[BUFFER_BYTES];
    fill(opaque(buffer));
}

/* The red zones of the abandoned frames are still there, inside each buffer. */
static void abandoned_frames(void)
{
    for (volatile int way = 0; way < 3; way++) {
        if (!__builtin_setjmp(landing))
            abandon(20);
        way < 2 ? reuse(way) : reuse_in_plain_code();
    }
}

/* Without swapcontext, nothing tells the library of a switch. */
static jmp_buf scheduler, fiber;

UNSEEN static void switch_to(jmp_buf from, jmp_buf to)
{
    if (!_setjmp(from))
        _longjmp(to, 1);
}

static void run_fiber(void)
{
    char local[64];
    memset(opaque(local), 'f', sizeof local);
    for (;;) {
        switch_to(fiber, scheduler);
        CHECK(((char *)opaque(local))[5] == 'f');
    }
}

NOINLINE static void step(int filler)
{
    char local[64];
    memset(opaque(local), filler, sizeof local);
    switch_to(scheduler, fiber);
    CHECK(((char *)opaque(local))[5] == filler);
}

static void fibers(void)
{
    static char stack[STACK_BYTES];
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, run_fiber, 0);
    if (!_setjmp(scheduler))
        setcontext(&context);
    step('a'), step('b');
    fill(stack + sizeof stack - BUFFER_BYTES); /* the fiber is given up, and its memory used */
}

int main(void)
{
    scan_finds_locals(__builtin_frame_address(0));
    abandoned_frames();
    fibers();
    abandoned_frames();
}
