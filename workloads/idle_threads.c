/* A rank with so many idle threads that computes for so many seconds. It prints the CPU time of the
   thread called "laggard", and how much the process grew after its first two seconds.
   Given a file, it starts such a thread itself, which only appends to that every 0.6 s.
   With SLEEP in its environment it sleeps between its calls instead of computing. */
#define _GNU_SOURCE
#include <dirent.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

static void *tick(void *path) {
    pthread_setname_np(pthread_self(), "laggard");
    for (FILE *file = fopen(path, "w"); file; usleep(600000)) fprintf(file, "%999d", 0), fflush(file);
    return NULL;
}

static void first_line(const char *thread, const char *name, char line[128]) {
    char path[320];
    snprintf(path, sizeof path, "/proc/self/task/%s/%s", thread, name);
    FILE *file = fopen(path, "r");
    if (!file || !fgets(line, 128, file)) line[0] = 0;
    if (file) fclose(file);
}

static double background_milliseconds(void) {
    double sum = 0;
    char line[128];
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *thread; (thread = readdir(threads));) {
        first_line(thread->d_name, "comm", line);
        if (strncmp(line, "laggard", 7)) continue;
        first_line(thread->d_name, "schedstat", line);
        sum += atof(line) / 1e6;
    }
    closedir(threads);
    return sum;
}

static long resident_kib(void) {
    char self[16], line[128];
    snprintf(self, sizeof self, "%d", getpid());
    first_line(self, "statm", line);
    return atol(strchr(line, ' ')) * sysconf(_SC_PAGESIZE) / 1024;
}

static void compute(double seconds) {
    for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end; MPI_Barrier(MPI_COMM_SELF))
        if (getenv("SLEEP")) usleep(10000);
        else for (volatile int i = 0; i < 5000000; i = i + 1) {}
}

int main(int argc, char **argv) {
    if (argc < 3) return fprintf(stderr, "usage: idle_threads THREADS SECONDS [FILE]\n"), 2;
    MPI_Init(&argc, &argv);
    pthread_t thread;
    for (int i = atoi(argv[1]); i > 0; i--) pthread_create(&thread, NULL, idle, NULL);
    if (argc > 3) pthread_create(&thread, NULL, tick, argv[3]);
    compute(2);
    double start = background_milliseconds(), seconds = atof(argv[2]);
    long resident = resident_kib();
    compute(seconds);
    printf("%.2f %.3f %ld\n", start, (background_milliseconds() - start) / seconds,
           resident_kib() - resident);
    MPI_Finalize();
}
