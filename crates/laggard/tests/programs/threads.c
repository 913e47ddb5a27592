/* What threads do that a preloaded tool could break. Each case checks its own results. */
#include "common.h"
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/wait.h>

static char **arguments;

static pthread_t spawn(void *(*routine)(void *), void *argument, size_t stack_bytes) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_bytes) CHECK(!pthread_attr_setstacksize(&attributes, stack_bytes));
    CHECK(!pthread_create(&thread, &attributes, routine, argument));
    return thread;
}

static void *join(pthread_t thread) {
    void *result;
    CHECK(!pthread_join(thread, &result));
    return result;
}

/* A call that the probe records, and that has no cancellation point in any library. */
static void call_mpi(void) {
    int one = 1, sum = 1;
    MPI_Reduce_local(&one, &sum, 1, MPI_INT, MPI_SUM);
    MPI_Send(&one, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
}

static void count_cleanup(void *count) { ++*(int *)count; }

static void *poll_until_cancelled(void *cleanups) {
    pthread_cleanup_push(count_cleanup, cleanups);
    for (;;) call_mpi(), pthread_testcancel();
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancel_here(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count, (void)type;
    pthread_cancel(pthread_self());
    pthread_testcancel();
}

static void *be_cancelled_within_a_call(void *cleanups) {
    int one = 1, sum = 1;
    MPI_Op operation;
    MPI_Op_create(cancel_here, 1, &operation);
    pthread_cleanup_push(count_cleanup, cleanups);
    MPI_Reduce_local(&one, &sum, 1, MPI_INT, operation);
    pthread_cleanup_pop(0);
    return NULL;
}

/* A request is pending from before its first call, and it fills several of the probe's buffers. */
static void *pass_no_cancellation_point(void *has_passed) {
    pthread_cancel(pthread_self());
    for (int i = 0; i < 100000; i++) call_mpi();
    *(int *)has_passed = 1;
    pthread_testcancel();
    return NULL;
}

static void *compute_until_cancelled(void *is_ready) {
    call_mpi();
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (;;) *(volatile int *)is_ready = 1;
    return NULL;
}

FUNCTION void cancellation(void) {
    int cleanups = 0, has_passed = 0;
    for (int round = 0; round < 20; round++) {
        volatile int is_ready = 0;
        pthread_t polling = spawn(poll_until_cancelled, &cleanups, 0);
        pthread_t computing = spawn(compute_until_cancelled, (void *)&is_ready, 0);
        do usleep(5000);
        while (!is_ready);
        pthread_cancel(polling), pthread_cancel(computing);
        CHECK(join(polling) == PTHREAD_CANCELED && join(computing) == PTHREAD_CANCELED);
    }
    CHECK(cleanups == 20);
    CHECK(join(spawn(pass_no_cancellation_point, &has_passed, 0)) == PTHREAD_CANCELED && has_passed);
}

FUNCTION void unwinding(void) {
    int cleanups = 0;
    CHECK(join(spawn(be_cancelled_within_a_call, &cleanups, 0)) == PTHREAD_CANCELED && cleanups == 1);
}

static void nap_and_call(void) { usleep(300), call_mpi(); }

static void *load_and_unload(void *path) {
    for (double end = MPI_Wtime() + 1; MPI_Wtime() < end;) {
        void *plugin = dlopen(path, RTLD_NOW);
        CHECK(plugin);
        ((void (*)(void (*)(void)))dlsym(plugin, "call_back"))(nap_and_call);
        dlclose(plugin);
        nap_and_call();
    }
    return NULL;
}

/* Each further argument is a plug-in, which a thread keeps leaving on its stack and unloading. */
FUNCTION void plugins(void) {
    pthread_t threads[16];
    int count = 0;
    for (char **path = arguments + 2; *path; path++) threads[count++] = spawn(load_and_unload, *path, 0);
    while (count) join(threads[--count]);
}

static void *keep_errors(void *unused) {
    for (int i = 0; i < 20000; i++) {
        if (i % 1000 == 0) {
            CHECK(!dlopen("libabsent.so", RTLD_NOW));
            WORK(2);
        }
        errno = EDOM;
        call_mpi();
        CHECK(errno == EDOM);
        if (i % 1000 == 999) CHECK(dlerror() && !dlerror());
    }
    return unused;
}

FUNCTION void errors(void) {
    keep_errors(NULL);
    join(spawn(keep_errors, NULL, 0));
}

/* MPICH's reductions need more than the smallest stack, so this only sends. */
static void *work_and_call(void *unused) {
    for (int i = 0; i < 20000; i++) MPI_Send(&i, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    WORK(100);
    MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    return unused;
}

FUNCTION void small_stack(void) {
    /* The loader binds each function at its first call, which takes more stack than the call. */
    work_and_call(NULL);
    join(spawn(work_and_call, NULL, PTHREAD_STACK_MIN));
}

static void *trap_all_arithmetic(void *unused) {
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_ALL_EXCEPT);
    for (int i = 0; i < 200000; i++) call_mpi();
    CHECK(!fetestexcept(FE_ALL_EXCEPT));
    /* UCX computes as a thread ends, also without Laggard. */
    fedisableexcept(FE_ALL_EXCEPT);
    return unused;
}

FUNCTION void float_traps(void) { join(spawn(trap_all_arithmetic, NULL, 0)); }

/* Each child loads a library, which would hang if the probe had held the loader's lock. */
FUNCTION void forks(void) {
    for (int i = 0; i < 200; i++) {
        dlclose(dlopen("libanl.so.1", RTLD_NOW));
        call_mpi();
        int status;
        pid_t child = fork();
        if (!child) _exit(dlopen("libanl.so.1", RTLD_NOW) ? 7 : 1);
        CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
    }
}

static pthread_barrier_t stage;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static long resident_bytes(void) {
    char line[128];
    long kibibytes = -1;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (fgets(line, sizeof line, file)) sscanf(line, "Anonymous: %ld", &kibibytes);
    fclose(file);
    return kibibytes << 10;
}

static void *call_when_told(void *unused) {
    pthread_barrier_wait(&stage), pthread_barrier_wait(&stage);
    pthread_mutex_lock(&turn);
    for (int i = 0; i < 1000; i++) call_mpi();
    WORK(8);
    pthread_mutex_unlock(&turn);
    pthread_barrier_wait(&stage), pthread_barrier_wait(&stage);
    return unused;
}

/* Prints the memory that a thread comes to have by calling MPI and being sampled. */
FUNCTION void footprint(void) {
    enum { THREADS = 200 };
    pthread_t threads[THREADS];
    pthread_barrier_init(&stage, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) threads[i] = spawn(call_when_told, NULL, 1 << 18);
    pthread_barrier_wait(&stage);
    long before = resident_bytes();
    pthread_barrier_wait(&stage), pthread_barrier_wait(&stage);
    printf("bytes %ld\n", (resident_bytes() - before) / THREADS);
    pthread_barrier_wait(&stage);
    for (int i = 0; i < THREADS; i++) join(threads[i]);
}

static long arenas(void) {
    char *text;
    size_t length;
    long count = 0;
    FILE *file = open_memstream(&text, &length);
    malloc_info(0, file);
    fclose(file);
    for (char *at = text; (at = strstr(at, "<heap nr")); at++) count++;
    free(text);
    return count;
}

static void *send_nothing(void *unused) {
    MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    pthread_barrier_wait(&stage);
    return unused;
}

/* Prints how many arenas glibc makes for threads that call MPI and allocate nothing themselves. */
FUNCTION void new_arenas(void) {
    enum { THREADS = 6 };
    pthread_t threads[THREADS];
    long before = arenas();
    pthread_barrier_init(&stage, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) threads[i] = spawn(send_nothing, NULL, 1 << 18);
    for (int i = 0; i < THREADS; i++) join(threads[i]);
    printf("arenas %ld\n", arenas() - before);
}

int main(int argc, char **argv) {
    int provided;
    arguments = argv;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CASE(cancellation);
    CASE(unwinding);
    CASE(plugins);
    CASE(errors);
    CASE(small_stack);
    CASE(float_traps);
    CASE(forks);
    CASE(footprint);
    CASE(new_arenas);
    MPI_Barrier(WORLD);
    return MPI_Finalize();
}
