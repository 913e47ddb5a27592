/* The nanoseconds that the probe adds to each operation on a file.
 *
 * Short rounds of the function as the program finds it alternate with rounds of the C library's own,
 * so that both meet the same machine. The figure is the median of the differences. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ROUNDS = 1001, CALLS = 100, MANY_FILES = 5000 };

/* The functions that are measured. */
struct functions {
    ssize_t (*write)(int, const void *, size_t);
    ssize_t (*pread)(int, void *, size_t, off_t);
    int (*open)(const char *, int, ...);
    int (*close)(int);
    int (*access)(const char *, int);
    size_t (*fwrite)(const void *, size_t, size_t, FILE *);
};

static int file;
static FILE *stream;
static char bytes[8], names[MANY_FILES][32];

static void small_write(const struct functions *use) { use->write(file, bytes, 8); }
static void small_read(const struct functions *use) { use->pread(file, bytes, 8, 0); }
static void buffered_write(const struct functions *use) { use->fwrite(bytes, 8, 1, stream); }
static void open_and_close(const struct functions *use) { use->close(use->open("data", O_RDONLY)); }
static void look_up(const struct functions *use) { use->access("data", F_OK); }

static void look_up_among_many(const struct functions *use) {
    static unsigned next;
    use->access(names[next++ % MANY_FILES], F_OK);
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double time_round(void (*operation)(const struct functions *), const struct functions *use) {
    double began = MPI_Wtime();
    for (int call = 0; call < CALLS; call++) operation(use);
    return (MPI_Wtime() - began) * 1e9 / CALLS;
}

static struct functions own;

/* The least that any wrapper does which is to see the result. */
static ssize_t passed_on(int from, void *into, size_t length, off_t offset) {
    volatile ssize_t result = own.pread(from, into, length, offset);
    return result;
}

/* Prints the name, the nanoseconds without the probe, and those that it adds. */
static void measure(const char *name, void (*operation)(const struct functions *), int operations,
                    const struct functions *found) {
    static double bare[ROUNDS], added[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        bare[round] = time_round(operation, &own);
        added[round] = time_round(operation, found) - bare[round];
    }
    qsort(bare, ROUNDS, sizeof *bare, by_value);
    qsort(added, ROUNDS, sizeof *added, by_value);
    printf("%s %.1f %.1f\n", name, bare[ROUNDS / 2] / operations, added[ROUNDS / 2] / operations);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    stream = fopen("stream", "w");
    for (int at = 0; at < MANY_FILES; at++) sprintf(names[at], "particles_%06d.dat", at);
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    own = (struct functions){dlsym(libc, "write"), dlsym(libc, "pread"),  dlsym(libc, "open"),
                             dlsym(libc, "close"), dlsym(libc, "access"), dlsym(libc, "fwrite")};
    struct functions found = {write, pread, open, close, access, fwrite};
    measure("write", small_write, 1, &found);
    measure("pread", small_read, 1, &found);
    measure("floor", small_read, 1, &(struct functions){.pread = passed_on});
    measure("fwrite", buffered_write, 1, &found);
    measure("open,close", open_and_close, 2, &found);
    measure("access", look_up, 1, &found);
    measure("access,many", look_up_among_many, 1, &found);
    return MPI_Finalize();
}
