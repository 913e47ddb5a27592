/* Uses of signals that a sampler could break. Each case checks its own results. */
#include "common.h"
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/signalfd.h>

static volatile sig_atomic_t handled;
static void count(int signal) { (void)signal, handled++; }

static void compute(void) {
    WORK(60);
    if (size > 0) MPI_Barrier(MPI_COMM_SELF);
}

static void handle(int signal, void (*handler)(int), int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    CHECK(!sigaction(signal, &action, NULL));
}

static int can_be_handled(int signal) {
    return signal != SIGKILL && signal != SIGSTOP && (signal < 32 || signal >= SIGRTMIN);
}

/* Prints all that a program can ask about its signals, to be compared with a run without the probe. */
FUNCTION void settings(void) {
    sigset_t mask;
    stack_t stack;
    compute();
    CHECK(!sigprocmask(SIG_SETMASK, NULL, &mask) && !sigaltstack(NULL, &stack));
    printf("stack %d %zu\n", stack.ss_flags, stack.ss_size);
    for (int signal = 1; signal <= SIGRTMAX; signal++) {
        struct sigaction old;
        if (!can_be_handled(signal)) continue;
        CHECK(!sigaction(signal, NULL, &old));
        printf("%d: blocked %d, default %d, ignored %d, flags %x\n", signal, sigismember(&mask, signal),
               old.sa_handler == SIG_DFL, old.sa_handler == SIG_IGN, old.sa_flags);
    }
}

FUNCTION void actions(void) {
    const int flags[] = {0, SA_RESTART, SA_ONSTACK, SA_ONSTACK | SA_NODEFER | SA_RESETHAND};
    const int standard = SA_RESTART | SA_ONSTACK | SA_NODEFER | SA_RESETHAND | SA_SIGINFO;
    for (int signal = 1; signal <= SIGRTMAX; signal++)
        for (int i = 0; i < 4 && can_be_handled(signal); i++) {
            struct sigaction first, kept, action = {.sa_handler = count, .sa_flags = flags[i]};
            sigaddset(&action.sa_mask, SIGUSR1);
            CHECK(!sigaction(signal, &action, &first) && !sigaction(signal, NULL, &kept));
            CHECK(kept.sa_handler == count && (kept.sa_flags & standard) == flags[i]);
            CHECK(sigismember(&kept.sa_mask, SIGUSR1) && !sigismember(&kept.sa_mask, SIGUSR2));
            handled = 0, raise(signal);
            CHECK(handled == 1 && !sigaction(signal, &first, &kept));
            CHECK(kept.sa_handler == (flags[i] & SA_RESETHAND ? SIG_DFL : count));
        }
}

static pthread_t reader;
static volatile int poke_with;

static void *poke(void *unused) {
    for (int signal; (signal = poke_with); usleep(2000)) pthread_kill(reader, signal);
    return unused;
}

FUNCTION void interruptions(void) {
    const int signals[] = {SIGURG, SIGPROF, SIGALRM, SIGIO, SIGRTMIN, SIGRTMAX};
    int ends[2];
    char byte;
    CHECK(!pipe(ends));
    reader = pthread_self();
    for (int i = 0; i < 6; i++) {
        pthread_t thread;
        handle(poke_with = signals[i], count, i % 2 ? SA_ONSTACK : 0);
        pthread_create(&thread, NULL, poke, NULL);
        CHECK(read(ends[0], &byte, 1) < 0 && errno == EINTR);
        poke_with = 0;
        pthread_join(thread, NULL);
    }
}

FUNCTION void nothing_pending(void) {
    sigset_t all, none, pending;
    struct signalfd_siginfo info;
    struct timespec moment = {0, 1000000};
    sigfillset(&all), sigemptyset(&none);
    CHECK(!pthread_sigmask(SIG_BLOCK, &all, NULL));
    compute();
    CHECK(!sigpending(&pending) && sigisemptyset(&pending));
    compute();
    CHECK(sigtimedwait(&all, NULL, &moment) < 0 && errno == EAGAIN);
    compute();
    CHECK(read(signalfd(-1, &all, SFD_NONBLOCK), &info, sizeof info) < 0 && errno == EAGAIN);
    compute();
    CHECK(ppoll(NULL, 0, &moment, &none) == 0);
}

static void use_much_stack(int signal) {
    volatile char room[2 << 20];
    for (int i = sizeof room - 1; i >= 0; i -= 512) room[i] = signal;
}

static char alternate[1 << 16];
static sigjmp_buf escape;

static void leave_alternate_stack(int signal) {
    stack_t stack;
    char *here = (char *)&stack;
    CHECK(here > alternate && here < alternate + sizeof alternate);
    CHECK(!sigaltstack(NULL, &stack) && stack.ss_flags == SS_ONSTACK && stack.ss_sp == alternate);
    siglongjmp(escape, signal);
}

FUNCTION static int overflow(volatile int depth) { return depth < 0 ? 0 : overflow(depth + 1) + depth; }

FUNCTION void stacks(void) {
    handle(SIGUSR1, use_much_stack, SA_ONSTACK);
    raise(SIGUSR1);

    CHECK(!sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL));
    compute();
    for (size_t i = 0; i < sizeof alternate; i++) CHECK(!alternate[i]);
    handle(SIGSEGV, leave_alternate_stack, SA_ONSTACK);
    for (volatile int round = 0; round < 100; round++)
        if (!sigsetjmp(escape, 1)) overflow(0);
    compute();
}

/* glibc tells the other threads of a new group id by the signal that samples come by. */
FUNCTION void new_ids(void) {
    for (int i = 0; i < 200; i++) {
        WORK(0.5);
        CHECK(!setgid(getgid()));
    }
}

static void by_exit(int signal) { (void)signal, exit(7); }
static void by_abort(int signal) { (void)signal, MPI_Abort(WORLD, 7); }

static void call_until(void (*handler)(int)) {
    handle(SIGALRM, handler, 0);
    ualarm(20000 + getpid() % 1000 * 10, 0);
    for (;;) MPI_Send(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
}

FUNCTION void exit_in_handler(void) { call_until(by_exit); }
FUNCTION void abort_in_handler(void) { call_until(by_abort); }

/* With a second argument, the case runs before MPI_Init. */
int main(int argc, char **argv) {
    if (argc < 3) start();
    CASE(settings);
    CASE(actions);
    CASE(interruptions);
    CASE(nothing_pending);
    CASE(stacks);
    CASE(new_ids);
    CASE(exit_in_handler);
    CASE(abort_in_handler);
    if (argc >= 3) start();
    return MPI_Finalize();
}
