/* The only pointers are in the registers or on some stack of a thread. */
#include "victims.h"
#include <ucontext.h>

enum { STACK = 512 * KIB };

CASE(other_thread_stack)
{
    expect_held_by(sleep_with_locals, NULL);
}

static void *sleep_with_thread_locals(void *unused)
{
    static __thread word thread_locals[VICTIMS];
    plant(thread_locals);
    sem_post(&planted);
    sleep_forever();
    return unused;
}

CASE(other_thread_local)
{
    expect_held_by(sleep_with_thread_locals, NULL);
}

static void *sleep_with_signals_blocked(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    return sleep_with_locals(unused);
}

CASE(thread_blocking_signals)
{
    expect_held_by(sleep_with_signals_blocked, NULL);
}

static void on_timer(union sigval value)
{
    sleep_with_locals(value.sival_ptr);
}

CASE(thread_started_by_glibc)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer};
    timer_t timer;
    must(sem_init(&planted, 0, 0) == 0 && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    must(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL) == 0);
    take(&planted);
    free_and_expect_no_reuse();
}

static void expect_held_on_stack(void *stack)
{
    pthread_attr_t attributes;
    pthread_t thread;
    must(sem_init(&planted, 0, 0) == 0 && pthread_attr_init(&attributes) == 0);
    must(pthread_attr_setstack(&attributes, stack, STACK) == 0);
    must(pthread_create(&thread, &attributes, sleep_with_locals, NULL) == 0);
    take(&planted);
    free_and_expect_no_reuse();
}

CASE(thread_stack_in_block)
{
    expect_held_on_stack(aligned_alloc(PAGE, STACK));
}

/* Memory below the stack pointer is not dead when the stack is part of a larger mapping. */
CASE(below_a_stack_in_one_mapping)
{
    char *mapping = map_anonymous(2 * STACK, MAP_PRIVATE);
    expect_held_on_stack(mapping + STACK);
    expect_held_in((word *)mapping);
}

static void *free_on_thread(void *unused)
{
    free_and_expect_no_reuse();
    return unused;
}

CASE(main_stack_while_another_frees)
{
    word locals[VICTIMS];
    plant(locals);
    join(start(free_on_thread, NULL));
    must(locals[0]);
}

static void on_alternate_stack(void (*handler)(int))
{
    stack_t alternate = {.ss_sp = map_anonymous(STACK, MAP_PRIVATE), .ss_size = STACK};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    must(sigaltstack(&alternate, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    must(raise(SIGUSR1) == 0);
}

static void handle_with_locals(int number)
{
    (void)number;
    sleep_with_locals(NULL);
}

static void *hold_on_alternate_stack(void *unused)
{
    on_alternate_stack(handle_with_locals);
    return unused;
}

CASE(alternate_stack)
{
    expect_held_by(hold_on_alternate_stack, NULL);
}

static void handle_by_sleeping(int number)
{
    (void)number;
    sem_post(&planted);
    sleep_forever();
}

static void handle_by_freeing(int number)
{
    (void)number;
    free_and_expect_no_reuse();
}

static void *leave_locals_behind(void *handler)
{
    word locals[VICTIMS];
    plant(locals);
    on_alternate_stack((void (*)(int))handler);
    must(locals[0]);
    return NULL;
}

CASE(stack_left_for_alternate_stack)
{
    expect_held_by(leave_locals_behind, (void *)handle_by_sleeping);
}

/* The signal is raised by the thread itself, so its handler may allocate. */
CASE(audit_from_alternate_stack)
{
    leave_locals_behind((void *)handle_by_freeing);
}

static ucontext_t scheduler, coroutine;

static void switch_to(void (*body)(void), void *stack)
{
    must(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
    coroutine.uc_link = &scheduler;
    makecontext(&coroutine, body, 0);
    must(swapcontext(&scheduler, &coroutine) == 0);
}

static void yield_with_locals(void)
{
    word locals[VICTIMS];
    plant(locals);
    while (locals[0])
        swapcontext(&coroutine, &scheduler);
}

CASE(suspended_coroutine)
{
    switch_to(yield_with_locals, map_anonymous(STACK, MAP_PRIVATE));
    free_and_expect_no_reuse();
}

static NOINLINE void hold_while_coroutine_frees(void *stack)
{
    word locals[VICTIMS];
    plant(locals);
    switch_to(free_and_expect_no_reuse, stack);
    must(locals[0]);
}

/* The coroutine's stack is an array on the main one: the pointers lie below the stack pointer. */
CASE(below_a_coroutine_on_the_main_stack)
{
    char stack[STACK] __attribute__((aligned(16)));
    hold_while_coroutine_frees(stack);
}

enum { FIRST_IN_REGISTERS = 8, IN_REGISTERS = 5 };
static volatile int in_registers;

/* Spins with victims 8 to 12 in a callee-saved register, a scratch one, both halves of vector
 * registers, and the red zone or another scratch register. */
static void spin(void)
{
#ifdef __x86_64__
    __asm__ volatile("mov 0(%0), %%r12; xor %1, %%r12\n"
                     "mov 8(%0), %%r9; xor %1, %%r9\n"
                     "mov 16(%0), %%rax; xor %1, %%rax; movq %%rax, %%xmm5\n"
                     "mov 24(%0), %%rax; xor %1, %%rax; pinsrq $1, %%rax, %%xmm14\n"
                     "mov 32(%0), %%rax; xor %1, %%rax; mov %%rax, -120(%%rsp)\n"
                     "test %3, %3; jz 1f\n"
                     "vinsertf128 $1, %%xmm14, %%ymm5, %%ymm5; vpxor %%xmm14, %%xmm14, %%xmm14\n"
                     "1: xor %%eax, %%eax; movl $1, (%2)\n"
                     "2: pause; jmp 2b"
                     :
                     : "r"(disguised + FIRST_IN_REGISTERS), "r"(DISGUISE), "r"(&in_registers),
                       "r"(__builtin_cpu_supports("avx"))
                     : "rax", "r9", "r12", "xmm5", "xmm14", "memory");
#elif defined __aarch64__
    __asm__ volatile("ldr x20, [%0]; eor x20, x20, %1\n"
                     "ldr x10, [%0, 8]; eor x10, x10, %1\n"
                     "ldr x9, [%0, 16]; eor x9, x9, %1; mov v5.d[0], x9\n"
                     "ldr x9, [%0, 24]; eor x9, x9, %1; mov v30.d[1], x9\n"
                     "ldr x15, [%0, 32]; eor x15, x15, %1\n"
                     "mov x9, 1; str w9, [%2]\n"
                     "1: yield; b 1b"
                     :
                     : "r"(disguised + FIRST_IN_REGISTERS), "r"(DISGUISE), "r"(&in_registers)
                     : "x9", "x10", "x15", "x20", "v5", "v30", "memory");
#else
    skip("there is no assembly for this architecture");
#endif
}

static void *spin_with_registers(void *unused)
{
    spin();
    return unused;
}

CASE(other_thread_registers)
{
    static word globals[VICTIMS];
    plant(globals);
    for (size_t i = 0; i < VICTIMS; i++) {
        globals[i] = 0;
        if (i - FIRST_IN_REGISTERS >= IN_REGISTERS)
            disguised[i] = 0;
    }
    start(spin_with_registers, NULL);
    await(in_registers, nap(1));
    free_and_expect_no_reuse();
}
