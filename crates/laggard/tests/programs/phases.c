/* What programs do before MPI_Init and after MPI_Finalize. */
#include "common.h"
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>

static char **arguments;

FUNCTION void build_tables(void) { WORK(200); }
FUNCTION void wait_for_licence(void) { CHECK(!usleep(200000)); }
FUNCTION void write_summary(void) { WORK(200); }
FUNCTION void linger(void) { CHECK(!poll(NULL, 0, 200)); }

FUNCTION void read_input(void) {
    char line[8];
    FILE *input = popen("sleep 0.2; echo 1", "r");
    CHECK(input && fgets(line, sizeof line, input) && !pclose(input));
}

static void *nothing(void *unused) { return unused; }

/* With the first thread, glibc installs its own handler for the signal of samples. */
static void start_first_thread(void) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, nothing, NULL) && !pthread_join(thread, NULL));
}

FUNCTION void use_plugin(void) {
    void (*prepare)(void) = (void (*)(void))dlsym(dlopen(arguments[2], RTLD_NOW), "prepare");
    prepare();
}

FUNCTION void slow(void) {
    wait_for_licence();
    read_input();
    use_plugin();
    start_first_thread();
    build_tables();
    start();
    MPI_Finalize();
    atexit(linger);
    write_summary();
}

/* The number after a label in a file of /proc, or -1. */
static long figure(const char *path, const char *label) {
    char line[256];
    long value = -1;
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file))
        if (!strncmp(line, label, strlen(label))) value = strtol(line + strlen(label), NULL, 0);
    if (file) fclose(file);
    return value;
}

static void sleep_between_work(void) {
    for (int i = 0; i < 100; i++) {
        WORK(0.5);
        errno = EDOM;
        CHECK(!usleep(100) && !poll(NULL, 0, 1) && errno == EDOM);
    }
}

/* It replaces itself at all points of the timer's period, and then a child of it becomes the rank. */
FUNCTION void restless(void) {
    char fewer[16];
    int status, execs = atoi(arguments[2]);
    /* A thread from the constructors of MVAPICH's libraries may still be ending. */
    for (int tries = 0; figure("/proc/self/status", "Threads:") != 1; tries++) CHECK(tries < 1000 && !usleep(1000));
    if (execs > 0) {
        WORK(1 + execs * 0.2);
        sprintf(fewer, "%d", execs - 1);
        CHECK(execl(arguments[0], arguments[0], arguments[1], fewer, NULL) == 0);
    }
    sleep_between_work();
    if (fork()) {
        CHECK(wait(&status) > 0 && status == 0);
        return;
    }
    start();
    MPI_Finalize();
    sleep_between_work();
}

/* Prints whether the process has a timer. */
FUNCTION void timers(void) { printf("timers %d\n", figure("/proc/self/timers", "ID:") >= 0); }

#ifdef PLUGIN
FUNCTION void prepare(void) { WORK(200); }
#endif

int main(int argc, char **argv) {
    arguments = argv;
    CASE(slow);
    CASE(restless);
    CASE(timers);
}
