/* Jobs that make the MPI library hold memory, and one that leans on the allocator. */
#include "common.h"
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#ifdef OWN_ALLOCATOR
#include "allocator.h"
#endif

static char message[3000];

FUNCTION static void split_and_forget(int keep) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, 0, rank, &comm);
    if (!keep) MPI_Comm_free(&comm);
}

FUNCTION static void describe_and_forget(int keep) {
    MPI_Datatype type;
    MPI_Type_vector(10, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    if (!keep) MPI_Type_free(&type);
}

FUNCTION static void send_and_forget(int keep) {
    MPI_Request request;
    MPI_Isend(message, 8, MPI_BYTE, 1 - rank, 0, WORLD, &request);
    MPI_Recv(message + 8, 8, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (!keep) MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Only rank 1 leaks, and only every other object. */
FUNCTION static void leaks(void) {
    for (int i = 0; i < 40; i++) split_and_forget(rank && i % 2);
    for (int i = 0; i < 600; i++) describe_and_forget(rank && i % 2);
    for (int i = 0; i < 200; i++) send_and_forget(rank && i % 2);
}

/* Both send everything before either receives, which only buffering lets them do. */
FUNCTION static void head_to_head(void) {
    for (int i = 0; i < 4000; i++) MPI_Send(message, sizeof message, MPI_BYTE, 1 - rank, 0, WORLD);
    MPI_Barrier(WORLD);
    for (int i = 0; i < 4000; i++) MPI_Recv(message, sizeof message, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
}

FUNCTION static void pairs(void) {
    MPI_Sendrecv_replace(message, 8, MPI_BYTE, rank ^ 1, 0, rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Rank 0 takes in all that rank 1 has started to send before it asks for any of it. */
FUNCTION static void started_early(void) {
    enum { COUNT = 6000 };
    static MPI_Request requests[COUNT];
    for (int i = 0; rank == 1 && i < COUNT; i++) MPI_Isend(message, sizeof message, MPI_BYTE, 0, 0, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT; i++)
        rank ? MPI_Wait(&requests[i], MPI_STATUS_IGNORE)
             : MPI_Recv(message, sizeof message, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

FUNCTION static void swap_in_place(void) {
    MPI_Sendrecv_replace(calloc(1, 70 << 20), 70 << 20, MPI_BYTE, rank ^ 1, 0, rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Prints the size and the resident size of the shared mappings, but for the C library's. */
FUNCTION static void smaps(void) {
    pairs();
    char line[512], access[8] = "";
    long kilobytes, mapped = 0, resident = 0;
    FILE *file = fopen("/proc/self/smaps", "r");
    while (fgets(line, sizeof line, file)) {
        if (sscanf(line, "%*x-%*x %7s", access) == 1 && strstr(line, "gconv")) access[3] = 'p';
        if (access[3] != 's') continue;
        if (sscanf(line, "Size: %ld", &kilobytes) == 1) mapped += kilobytes << 10;
        if (sscanf(line, "Rss: %ld", &kilobytes) == 1) resident += kilobytes << 10;
    }
    if (rank == 0) printf("shared %ld resident %ld\n", mapped, resident);
}

static void *churn(void *number) {
    for (int i = 0; i < 1500; i++) {
        MPI_Datatype type;
        void *volatile block = realloc(malloc(i % 300), i * 7 % 5000 + 1);
        MPI_Type_contiguous(i + 1, MPI_INT, &type), MPI_Type_commit(&type), MPI_Type_free(&type);
        free(block);
    }
    return number;
}

static volatile int has_ucx;

static void on_alarm(int signal) {
    void *page = mmap(NULL, signal, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* UCX's hook on munmap takes a spin lock, which the interrupted code may hold. */
    if (!has_ucx) munmap(page, signal);
}

static _Atomic size_t unmapped;

static void on_unmap(int event, size_t *range, void *unused) {
    (void)event, (void)unused;
    if (range[1] > unmapped) unmapped = range[1];
}

/* UCX must hear of pages that the allocator gives back, and others must find the real munmap. */
static void check_patches(void) {
    Dl_info found;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "munmap"), &found) && !strstr(found.dli_fname, "laggard"));
    CHECK(dladdr(dlsym(RTLD_NEXT, "mmap"), &found) && !strstr(found.dli_fname, "laggard"));
    int (*listen)(int, int, void *, void *) = dlsym(RTLD_DEFAULT, "ucm_set_event_handler");
    has_ucx = listen != NULL;
    if (!listen || listen(1 << 17, 0, on_unmap, NULL)) return;
    void *volatile block = malloc(100 << 20);
    free(block);
    printf("ucx_heard %d\n", unmapped >= 100 << 20);
}

/* Threads come and go while the process forks and a signal handler maps memory. */
FUNCTION static void stress(void) {
    pthread_t threads[8];
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_RESTART};
    struct itimerval often = {{0, 500}, {0, 500}}, never = {0};
    check_patches();
    sigaction(SIGALRM, &action, NULL), setitimer(ITIMER_REAL, &often, NULL);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 8; i++) CHECK(!pthread_create(&threads[i], NULL, churn, NULL));
        for (int status, i = 0; i < 5; i++) {
            pid_t child = fork();
            if (!child) on_alarm(1), free(strdup("child")), _exit(7);
            CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
        }
        for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    }
    setitimer(ITIMER_REAL, &never, NULL);
    pairs();
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(NULL, NULL, strcmp(argv[1], "stress") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    CASE(leaks);
    CASE(head_to_head);
    CASE(started_early);
    CASE(swap_in_place);
    CASE(pairs);
    CASE(smaps);
    CASE(stress);
    MPI_Barrier(WORLD);
    return MPI_Finalize();
}
