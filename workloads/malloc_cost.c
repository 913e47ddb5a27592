/* What a tool adds to the application's own malloc and free. Run on one rank, under the tool.
 * Prints thread CPU nanoseconds a pair (best batch), on mixed sizes, while the MPI library holds at
 * least 50,000 blocks that lie among the application's. Every other batch calls glibc past the tool. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LIBRARY_BLOCKS = 50000, LIVE = 4096, PAIRS = 20000, BATCHES = 400 };
void *__libc_malloc(size_t), __libc_free(void *);

static double cpu_ns(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static unsigned next_random(void) {
    static unsigned long long state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 40;
}

/* From 16 bytes to 2 KiB, the small ones most often. */
static size_t mixed_size(void) {
    unsigned random = next_random();
    return 16 + (random >> 3) % (16u << random % 8);
}

static void *volatile live[LIVE];

static inline double pair_ns(void *allocate(size_t), void release(void *)) {
    double start = cpu_ns();
    for (int i = 0; i < PAIRS; i++) {
        unsigned slot = next_random() % LIVE;
        release(live[slot]);
        live[slot] = allocate(mixed_size());
    }
    return (cpu_ns() - start) / PAIRS;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int i = 0; i < LIBRARY_BLOCKS; i++) {
        MPI_Datatype type;
        MPI_Type_vector(i + 2, 1, 2, MPI_INT, &type);
        if (!live[i * (long)LIVE / LIBRARY_BLOCKS]) live[i * (long)LIVE / LIBRARY_BLOCKS] = malloc(mixed_size());
    }
    double best = 1e18, best_bare = 1e18;
    for (int batch = 0; batch < BATCHES; batch++) {
        double pair = pair_ns(malloc, free), bare = pair_ns(__libc_malloc, __libc_free);
        if (pair < best) best = pair;
        if (bare < best_bare) best_bare = bare;
    }
    printf("pair_ns %.1f bare_ns %.1f\n", best, best_bare);
    return MPI_Finalize();
}
