/* Sketches of the ways to account for an MPI library's heap that Laggard does not use, to preload
 * into the single-threaded workloads here. Build with one of:
 *   -DSAMPLED    follows one block for about every 512 KiB that the library allocates
 *   -DALLOCATOR  asks the allocator for its total before and after each MPI call
 *   -DSMAPS      asks the kernel for the resident anonymous memory before and after each
 * Rank 0 prints the level after MPI_Init and the peak. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long level, peak, after_init;
static __thread __attribute__((tls_model("initial-exec"))) int in_mpi;

static void change(long bytes) {
    level += bytes;
    if (level > peak) peak = level;
}

#ifdef SAMPLED
enum { INTERVAL = 512 << 10, SLOTS = 1 << 12 };
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

/* A block whose slot is taken is not followed. */
static struct { void *block; long weight; } sampled[SLOTS];
static const long own_bytes = sizeof sampled;
static long until_sample = INTERVAL;

static size_t slot(void *block) { return (size_t)block * 0x9e3779b97f4a7c15u >> 52; }

static void *note(void *block, size_t size) {
    if (!in_mpi || (until_sample -= size) > 0) return block;
    until_sample = -log(1 - drand48()) * INTERVAL;
    if (sampled[slot(block)].block) return block;
    sampled[slot(block)].block = block;
    change(sampled[slot(block)].weight = size / -expm1(-(double)size / INTERVAL));
    return block;
}

static void *forget(void *block) {
    if (block && sampled[slot(block)].block == block)
        sampled[slot(block)].block = NULL, change(-sampled[slot(block)].weight);
    return block;
}

void *malloc(size_t size) { return note(__libc_malloc(size), size); }
void *calloc(size_t count, size_t size) { return note(__libc_calloc(count, size), count * size); }
void *realloc(void *block, size_t size) { return note(__libc_realloc(forget(block), size), size); }
void free(void *block) { __libc_free(forget(block)); }

int posix_memalign(void **block, size_t alignment, size_t size) {
    return !(*block = note(__libc_memalign(alignment, size), size));
}

__attribute__((constructor)) static void seed(void) { srand48(getpid()); }
static long snapshot(void) { return 0; }
#elif defined ALLOCATOR
static const long own_bytes = 0;

static long snapshot(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}
#else
static const long own_bytes = 0;

static long snapshot(void) {
    static int file;
    char text[2048] = "";
    if (!file) file = open("/proc/self/smaps_rollup", O_RDONLY);
    char *line = pread(file, text, sizeof text - 1, 0) > 0 ? strstr(text, "Anonymous:") : NULL;
    return line ? atol(line + strlen("Anonymous:")) << 10 : 0;
}
#endif

#define AROUND(call) \
    long before = snapshot(); \
    in_mpi = 1; \
    int code = P##call; \
    in_mpi = 0; \
    change(snapshot() - before)

int MPI_Init(int *argc, char ***argv) {
    AROUND(MPI_Init(argc, argv));
    return after_init = level, code;
}

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm) {
    AROUND(MPI_Send(buffer, count, type, peer, tag, comm));
    return code;
}

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Status *status) {
    AROUND(MPI_Recv(buffer, count, type, peer, tag, comm, status));
    return code;
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Request *request) {
    AROUND(MPI_Irecv(buffer, count, type, peer, tag, comm, request));
    return code;
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    AROUND(MPI_Wait(request, status));
    return code;
}

int MPI_Iprobe(int peer, int tag, MPI_Comm comm, int *found, MPI_Status *status) {
    AROUND(MPI_Iprobe(peer, tag, comm, found, status));
    return code;
}

int MPI_Finalize(void) {
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) printf("start_heap_bytes %ld peak_heap_bytes %ld accounting_bytes %ld\n", after_init, peak, own_bytes);
    return PMPI_Finalize();
}
