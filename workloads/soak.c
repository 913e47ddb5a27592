/* soak SEED PLUGIN...: mixes threads, signals, plug-ins, forks and cancellation as the seed says.
 * What it prints depends on the seed alone, so a run with the probe must print the same as one without. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_THREADS = 6, STEPS = 24 };

struct worker {
    pthread_t thread;
    unsigned seed;
    /* A hash of all that the thread has observed. */
    unsigned long observed;
};

static char **plugins;
static int plugin_count;
static _Thread_local struct worker *self;
static _Thread_local volatile sig_atomic_t handled;
static _Thread_local sigjmp_buf escape;
/* A child of fork may load a library only if no other thread was doing so. */
static pthread_rwlock_t loading = PTHREAD_RWLOCK_INITIALIZER;

static int pick(int choices) { return rand_r(&self->seed) % choices; }
static void observe(long value) { self->observed = self->observed * 1000003 + value; }

static void spin(int rounds) {
    for (volatile int i = 0; i < rounds; i++) {
    }
}

static int send_nothing(void) { return MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD); }

static void call_mpi(void) {
    for (int calls = 1 + pick(3000); calls > 0; calls--) {
        errno = EDOM;
        observe(send_nothing());
        observe(errno);
    }
}

static void compute(void) { spin(pick(3000000)); }
static void nap(void) { observe(usleep(pick(1000))); }

static void nap_or_call(void) { pick(2) ? nap() : call_mpi(); }

static void use_plugin(void) {
    pthread_rwlock_rdlock(&loading);
    void *plugin = dlopen(plugins[pick(plugin_count)], RTLD_NOW);
    ((void (*)(void (*)(void)))dlsym(plugin, "call_back"))(nap_or_call);
    observe(dlclose(plugin));
    observe(dlopen("libabsent.so", RTLD_NOW) != NULL);
    pthread_rwlock_unlock(&loading);
    nap_or_call();
    observe(dlerror() != NULL);
}

static void count(int signal) { handled += signal; }
static void jump(int signal) { siglongjmp(escape, signal); }
static const int counted[] = {SIGURG, SIGPROF, SIGUSR1, SIGIO};

static void take_signal(void) {
    char room[1 << 16];
    if (pick(2)) observe(sigaltstack(&(stack_t){room, 0, sizeof room}, NULL));
    compute();
    raise(counted[pick(4)]);
    if (!sigsetjmp(escape, 1)) raise(SIGUSR2);
    observe(handled);
    stack_t old;
    observe(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &old));
    observe(old.ss_size);
}

static void block_signals(void) {
    sigset_t all, before, pending;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    compute();
    call_mpi();
    sigpending(&pending);
    for (int signal = 1; signal <= SIGRTMAX; signal++)
        if (signal != SIGCHLD) observe(sigismember(&pending, signal) + 2 * sigismember(&before, signal));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void fork_child(void) {
    int status, way = pick(3);
    pthread_rwlock_wrlock(&loading);
    pid_t child = fork();
    if (child == 0) {
        spin(500000);
        if (way == 0) execl("/bin/sh", "sh", "-c", "exit 5", (char *)NULL);
        _exit(way == 1 && dlopen(plugins[0], RTLD_NOW) ? 6 : 7);
    }
    pthread_rwlock_unlock(&loading);
    observe(waitpid(child, &status, 0) == child ? status : -1);
}

static void note_cleanup(void *cleanups) { ++*(int *)cleanups; }

static void *poll_until_cancelled(void *cleanups) {
    pthread_cleanup_push(note_cleanup, cleanups);
    for (;;) send_nothing(), pthread_testcancel();
    pthread_cleanup_pop(0);
    return NULL;
}

static void *leave_at_once(void *result) {
    send_nothing();
    spin(500000);
    pthread_exit(result);
}

static void *run_briefly(void *(*routine)(void *), void *argument, size_t stack_bytes) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    /* The first unwinding loads a library. */
    pthread_rwlock_rdlock(&loading);
    pthread_create(&thread, &attributes, routine, argument);
    nap();
    if (routine == poll_until_cancelled) pthread_cancel(thread);
    pthread_join(thread, &argument);
    pthread_rwlock_unlock(&loading);
    return argument;
}

static void cancel_thread(void) {
    int cleanups = 0;
    observe(run_briefly(poll_until_cancelled, &cleanups, 1 << 16) == PTHREAD_CANCELED);
    observe(cleanups);
}

static void end_small_thread(void) { observe(run_briefly(leave_at_once, self, PTHREAD_STACK_MIN) == self); }

static void *work(void *worker) {
    void (*const steps[])(void) = {call_mpi,      compute,    nap,           use_plugin,      take_signal,
                                   block_signals, fork_child, cancel_thread, end_small_thread};
    self = worker;
    for (int step = 0; step < STEPS; step++) steps[pick(sizeof steps / sizeof *steps)]();
    return NULL;
}

int main(int argc, char **argv) {
    int provided;
    struct worker first = {.seed = atoi(argv[1])}, workers[MAX_THREADS] = {0};
    self = &first;
    plugins = argv + 2;
    plugin_count = argc - 2;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);

    for (int i = 0; i < 4; i++)
        sigaction(counted[i], &(struct sigaction){.sa_handler = count, .sa_flags = pick(2) * SA_ONSTACK}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = jump, .sa_flags = pick(2) * SA_ONSTACK}, NULL);
    /* A small stack has no room for the loader to bind these. */
    cancel_thread();
    run_briefly(leave_at_once, NULL, 1 << 20);

    int threads = 1 + pick(MAX_THREADS);
    for (int i = 0; i < threads; i++) {
        workers[i].seed = pick(RAND_MAX);
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    }
    for (int i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        printf("%016lx\n", workers[i].observed);
    }
    return MPI_Finalize();
}
