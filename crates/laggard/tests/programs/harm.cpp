/* Things that programs do which a preloaded tool could break. Each case checks its own results. */
#include "common.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

static jmp_buf escape;
static int word;

static void by_exception(MPI_Comm *, int *code, ...) { throw *code; }
static void by_jump(MPI_Comm *, int *, ...) { longjmp(escape, 1); }
static void send_to_nobody() { MPI_Send(&word, 1, MPI_INT, size, 0, WORLD); }

static void handle_errors(MPI_Comm_errhandler_function *function) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(function, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
}

/* Below the frame of the call that was jumped out of, whose words are still on the stack. */
FUNCTION void barrier_from_deep_down() {
    volatile char room[1 << 16];
    room[0] = 0, MPI_Barrier(WORLD), (void)room[0];
}

static int on_free(MPI_Comm, int, void *, void *) {
    MPI_Barrier(WORLD);
    return ++word, MPI_SUCCESS;
}

static void add(void *in, void *inout, int *, MPI_Datatype *type) {
    int bytes;
    MPI_Type_size(*type, &bytes);
    *(int *)inout += *(int *)in * bytes / sizeof(int);
}

FUNCTION void callbacks() {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Send(&word, 1, MPI_DATATYPE_NULL, !rank, 0, WORLD) != MPI_SUCCESS);
    int two[2] = {};
    if (rank) MPI_Send(two, 2, MPI_INT, 0, 0, WORLD);
    else CHECK(MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS);

    handle_errors(by_jump);
    if (!setjmp(escape)) send_to_nobody(), CHECK(false);
    barrier_from_deep_down();
    handle_errors(by_exception);
    try {
        send_to_nobody(), CHECK(false);
    } catch (int) {
    }
    MPI_Barrier(WORLD);

    MPI_Op op;
    MPI_Comm comm;
    int key, one = 1, sum;
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, op, WORLD);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_free, &key, NULL);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    word = 0;
    MPI_Comm_free(&comm);
    CHECK(sum == 2 && word == 1);
}

FUNCTION void sleeps() {
    for (int i = 0; i < 4000; i++) {
        WORK(0.1);
        struct timespec moment = {0, 10000};
        CHECK(nanosleep(&moment, NULL) == 0);
        if (i % 40 == 0) CHECK(poll(NULL, 0, 1) == 0);
    }
}

static volatile sig_atomic_t seen[NSIG];
static void count(int signal) { seen[signal] = seen[signal] + 1; }
FUNCTION void busy() { WORK(rank ? 400 : 100); }

/* Takes every signal, on a small stack of its own, and runs a profiling timer too. */
FUNCTION void signals() {
    static char small[8192];
    stack_t stack = {small, 0, sizeof small};
    CHECK(sigaltstack(&stack, NULL) == 0);
    struct sigaction old, action = {};
    action.sa_handler = count;
    for (int number = 1; number < NSIG; number++) sigaction(number, &action, &old);
    CHECK(signal(SIGURG, count) == count);
    struct itimerval often = {{0, 10000}, {0, 10000}}, never = {};
    setitimer(ITIMER_PROF, &often, NULL);
    busy();
    setitimer(ITIMER_PROF, &never, NULL);
    raise(SIGURG), raise(SIGSEGV);
    CHECK(seen[SIGPROF] > 0);
    for (int number = 1; number < NSIG; number++)
        CHECK(number == SIGPROF || seen[number] == (number == SIGURG || number == SIGSEGV));
    MPI_Barrier(WORLD);
}

static void on_small_stack() { busy(), MPI_Barrier(WORLD); }

FUNCTION void coroutine() {
    ucontext_t back, there;
    getcontext(&there);
    there.uc_stack = {malloc(1 << 17), 0, 1 << 17};
    there.uc_link = &back;
    makecontext(&there, on_small_stack, 0);
    swapcontext(&back, &there);
}

/* Puts a file of its own under the descriptor of the recording. */
FUNCTION void descriptors() {
    char link[64], target[4096];
    int own = memfd_create("own", 0);
    for (int number = 3; number < 256; number++) {
        snprintf(link, sizeof link, "/proc/self/fd/%d", number);
        ssize_t length = readlink(link, target, sizeof target);
        if (length > 8 && !memcmp(target + length - 8, ".laggard", 8)) dup2(own, number);
    }
    usleep(500000);
    MPI_Barrier(WORLD);
    CHECK(lseek(own, 0, SEEK_END) == 0);
}

extern "C" int MPI_Request_get_status_some_weak() __asm__("MPI_Request_get_status_some") __attribute__((weak));

FUNCTION void optional_functions() {
    if (rank) return;
    printf("%d %d %d\n", MPI_Request_get_status_some_weak != NULL, dlsym(RTLD_DEFAULT, "MPI_Send_c") != NULL,
           dlsym(RTLD_DEFAULT, "MPI_Send") != NULL);
}

FUNCTION void spawn(char *program) {
    MPI_Comm others, all;
    char *arguments[] = {(char *)"spawn", NULL};
    MPI_Comm_get_parent(&others);
    int is_child = others != MPI_COMM_NULL, one = 1, sum;
    if (!is_child) MPI_Comm_spawn(program, arguments, 1, MPI_INFO_NULL, 0, WORLD, &others, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(others, is_child, &all);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, all);
    CHECK(sum == 2);
    MPI_Comm_free(&all), MPI_Comm_disconnect(&others);
}

static void session() {
#if MPI_VERSION >= 4
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm, part;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_split(comm, 0, 0, &part);
    MPI_Barrier(part);
    MPI_Comm_free(&part), MPI_Comm_free(&comm), MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    puts("session");
#endif
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "only_session")) return session(), 0;
    start();
    CASE(callbacks);
    CASE(sleeps);
    CASE(signals);
    CASE(coroutine);
    CASE(descriptors);
    CASE(optional_functions);
    CASE(session);
    if (!strcmp(argv[1], "spawn")) spawn(argv[0]);
    return MPI_Finalize();
}
