/* Checks to the byte whose memory is whose. It is linked to libmpi_extra. */
#include "common.h"
#include "pvars.h"
#include <errno.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/shm.h>

extern const char *task;
extern void *blocks[8];
static MPI_T_pvar_handle level;
static long long base;
static jmp_buf escape;
static void *volatile own[2];

#define HOLDS(bytes) CHECK(read_variable(level) - base == (bytes))
#define HOLDS_ABOUT(bytes) CHECK(llabs(read_variable(level) - base - (bytes)) < 500000)

static void in_library(const char *name) { task = name, MPI_Barrier(MPI_COMM_SELF); }

static void allocate_much(void) {
    own[0] = memset(calloc(1, 9000001), 'x', 9000000);
    own[1] = strdup(own[0]);
}

static int copy(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag) {
    (void)comm, (void)key, (void)state, (void)in, (void)out;
    return allocate_much(), *flag = 0;
}

static void jump(MPI_Comm *comm, int *code, ...) { (void)comm, (void)code, longjmp(escape, 1); }

static void heap(void) {
    MPI_T_pvar_handle aligned = open_variable("laggard_mem_memalign_calls", MPI_T_PVAR_CLASS_COUNTER);
    base = read_variable(level);
    in_library("allocate");
    HOLDS(11111111);
    CHECK(read_variable(aligned) == 4);
    volatile size_t too_much = (size_t)1 << 60;
    CHECK(!realloc(blocks[1], too_much) && errno == ENOMEM);
    blocks[0] = realloc(blocks[0], 200001);
    HOLDS(11311111);
    errno = EDOM;
    for (int i = 0; i < 8; i++) free(blocks[i]);
    CHECK(errno == EDOM);
    blocks[0] = malloc(40);
    HOLDS(0);
    in_library("adopt");
    HOLDS(5000);
    free(realloc(blocks[0], 0));
    HOLDS(0);
    in_library("thread");
    HOLDS(700);
    free(blocks[0]);
}

static void mappings(void) {
    level = open_variable("laggard_mem_mapped", MPI_T_PVAR_CLASS_LEVEL), base = read_variable(level);
    in_library("map");
    HOLDS((16 << 12) + (1 << 20));
    CHECK(!shmdt(blocks[1]) && !munmap((char *)blocks[0] + 4096, 1) && munmap((char *)blocks[0] + 1, 4096));
    HOLDS(15 << 12);
    char *moved = mremap((char *)blocks[0] + (8 << 12), 8 << 12, 100 << 12, MREMAP_MAYMOVE);
    HOLDS(107 << 12);
    CHECK(!munmap(moved, 100 << 12) && !munmap(blocks[0], 8 << 12));
    HOLDS(0);
}

/* A callback's memory is the application's, also after it has left the call for good. */
static void callbacks(void) {
    level = open_variable("laggard_mem_allocated", MPI_T_PVAR_CLASS_LEVEL), base = read_variable(level);
    int key;
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_create_keyval(copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    MPI_Comm_dup(WORLD, &comm);
    CHECK(own[1]);
    MPI_Comm_create_errhandler(jump, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    if (!setjmp(escape)) MPI_Send(NULL, -1, MPI_INT, 0, 0, comm), CHECK(0);
    allocate_much();
    HOLDS_ABOUT(0);
}

static void requested(void) {
    void *memory;
    MPI_Win window;
    MPI_Alloc_mem(20 << 20, MPI_INFO_NULL, &memory);
    MPI_Win_allocate_shared(10 << 20, 1, MPI_INFO_NULL, MPI_COMM_SELF, &memory, &window);
    CHECK(read_variable(level) - base < 5 << 20);
    MPI_Win_free(&window);
}

int main(void) {
    start();
    level = open_variable("laggard_mem_allocated", MPI_T_PVAR_CLASS_LEVEL);
    heap(), mappings(), callbacks(), requested();
    MPI_T_finalize();
    return MPI_Finalize();
}
