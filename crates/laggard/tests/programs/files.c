/* Uses files in every way, also where that is delicate. Those to be counted are in data/. */
#include "common.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <wchar.h>

static char block[100000];

static int create(const char *name) {
    int file = open(name, O_RDWR | O_CREAT, 0600);
    CHECK(file >= 0);
    return file;
}

static void put(int file, size_t bytes) { CHECK(write(file, block, bytes) == (ssize_t)bytes); }

static void by_descriptor(void) {
    struct iovec pieces[] = {{block, 10}, {block, 300}};
    int file = create("data/posix");
    for (int i = 0; i < 50; i++) put(file, 8);
    put(file, sizeof block);
    CHECK(pwrite(file, block, 5, 0) == 5 && writev(file, pieces, 2) == 310);
    CHECK(pwritev(file, pieces, 2, 9) == 310 && pwritev2(file, pieces, 1, -1, 0) == 10);
    CHECK(pread(file, block, 7, 1) == 7 && preadv(file, pieces, 2, 0) == 310);
    CHECK(lseek(file, 0, SEEK_SET) == 0 && readv(file, pieces, 2) == 310);
    while (read(file, block, 4000) > 0) {}
    CHECK(fsync(file) == 0);

    /* The number of a file goes to a pipe, and copies of it go on. */
    int copy = dup(file), high_copy = fcntl(file, F_DUPFD, 200), ends[2];
    CHECK(close(file) == 0 && pipe(ends) == 0);
    put(ends[1], 3);
    CHECK(read(ends[0], block, 3) == 3);
    put(copy, 11);
    put(high_copy, 13);
    CHECK(dup2(ends[1], copy) == copy);
    put(copy, 1);

    int folder = open("data", O_RDONLY | O_DIRECTORY);
    put(openat(folder, "relative", O_WRONLY | O_CREAT, 0600), 17);
    CHECK(chdir("data") == 0);
    put(create("relative"), 19);
    CHECK(chdir("..") == 0);
}

static void by_stream(void) {
    FILE *stream = fopen("data/stdio", "w+");
    for (int i = 0; i < 5000; i++) fprintf(stream, "%d\n", i);
    for (int i = 0; i < 9000; i++) putc_unlocked('x', stream);
    for (int i = 0; i < 20; i++) CHECK(fputs("line\n", stream) >= 0 && fflush(stream) == 0);
    CHECK(fwrite(block, 1, sizeof block, stream) == sizeof block);
    rewind(stream);
    for (int number; fscanf(stream, "%d", &number) == 1;) {}
    CHECK(fread(block, 1, sizeof block, stream) == sizeof block);
    CHECK(freopen("data/wide", "w", stream) && fwprintf(stream, L"%d wide", 1) == 6);
    CHECK(fclose(stream) == 0);
    CHECK(fputs("flushed by the exit", fopen("data/unclosed", "w")) >= 0);
}

static void by_mpi(void) {
    MPI_File file;
    MPI_Request request;
    MPI_File_open(WORLD, "data/mpi", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    for (int i = 0; i < 30; i++) MPI_File_write_at(file, 80 * i, block, 2, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_write_all(file, block, 1000, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_iwrite_at(file, 0, block, 50, MPI_CHAR, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, block, 70, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void every_way(void) {
    struct stat status;
    by_descriptor();
    by_stream();
    by_mpi();
    for (int i = 0; i < 9; i++) CHECK(stat("data/absent", &status) < 0 && access("data/absent", F_OK) < 0);
}

static long peak_kilobytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void many_files(void) {
    long before = peak_kilobytes();
    for (int i = 0; i < 200000; i++) {
        char name[40];
        sprintf(name, i % 2 ? "data/part_%d" : "data/%x/part", i);
        CHECK(access(name, F_OK) < 0);
    }
    put(create("data/result"), 5);
    printf("kilobytes %ld\n", peak_kilobytes() - before);
}

/* Prints what a call gives, and what it leaves in errno. */
#define SHOW(call) (errno = EDOM, result = (long)(call), printf("%s: %ld, %d\n", #call, result, errno))

static void errors(void) {
    char *volatile bad = (char *)8, *volatile null = NULL, long_name[2 * PATH_MAX] = {0};
    memset(long_name, 'a', sizeof long_name - 1);
    struct stat status;
    struct statx extended;
    long result;
    int file = create("data/errors"), unseen = fcntl(file, F_DUPFD, 300);
    SHOW(write(file, block, 1));
    SHOW(write(unseen, block, 1));
    SHOW(write(file, bad, 1));
    SHOW(read(-1, block, 1));
    SHOW(read(INT_MAX, block, 1));
    SHOW(pread(file, block, 1, -5));
    SHOW(lseek(file, -1, SEEK_SET));
    SHOW(open(bad, O_RDONLY));
    SHOW(open(null, O_RDONLY));
    SHOW(open(bad, O_TMPFILE | O_RDONLY, 0));
    SHOW(open(long_name, O_RDONLY));
    SHOW(open("", O_RDONLY));
    SHOW(openat(999, "name", O_RDONLY));
    SHOW(openat(file, "name", O_RDONLY));
    SHOW(stat(bad, &status));
    SHOW(stat("data", (struct stat *)bad));
    SHOW(statx(file, "", AT_EMPTY_PATH, STATX_SIZE, &extended));
    SHOW(access(bad, -1));
    SHOW(fopen("data/absent", "r"));
    SHOW(fopen(bad, "?"));
    SHOW(opendir("data/errors"));
    SHOW(dup2(-1, file));
    SHOW(close(-1));
    SHOW(fstat(open("data/mode", O_CREAT | O_WRONLY, 0640), &status) + (status.st_mode & 0700));
    SHOW(mkdir("gone", 0700) + chdir("gone") + rmdir("../gone"));
    SHOW(access("name", F_OK));
}

static FILE *piped;
static int cleanups;
static void clean_up(void *unused) { (void)unused, cleanups++; }

static void *until_cancelled(void *way) {
    pthread_cleanup_push(clean_up, NULL);
    FILE *stream = fopen("data/cancelled", "w");
    for (;;) {
        if (way == (void *)0) CHECK(pwrite(fileno(stream), block, 1, 0) == 1);
        if (way == (void *)1) CHECK(fputc('x', stream) > 0 && fflush(stream) == 0);
        if (way == (void *)2) CHECK(!fgets(block, 10, piped));
        if (way == (void *)3) open("data/fifo", O_RDONLY);
    }
    pthread_cleanup_pop(0);
    return NULL;
}

/* None of these is a cancellation point, and the probe asks the kernel about each. */
static void *never_cancelled(void *unused) {
    struct stat status;
    pthread_cancel(pthread_self());
    CHECK(chdir(".") == 0 && stat("data", &status) == 0 && dup(0) > 0);
    return unused;
}

static void cancellation(void) {
    int ends[2];
    pthread_t thread;
    void *result;
    CHECK(pipe(ends) == 0 && mkfifo("data/fifo", 0600) == 0);
    piped = fdopen(ends[0], "r");
    for (long way = 0; way < 4; way++) {
        CHECK(pthread_create(&thread, NULL, until_cancelled, (void *)way) == 0);
        usleep(5000);
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
        CHECK(result == PTHREAD_CANCELED && cleanups == way + 1);
    }
    /* The unwinding has released the stream. */
    CHECK(ftrylockfile(piped) == 0);
    funlockfile(piped);
    CHECK(pthread_create(&thread, NULL, never_cancelled, NULL) == 0);
    CHECK(pthread_join(thread, &result) == 0 && result == NULL);
}

static int rounds;

/* Each round has a new name, and a descriptor that the probe has not seen. */
static void one_round(void) {
    int round = __atomic_fetch_add(&rounds, 1, __ATOMIC_RELAXED);
    char name[] = {'d', 'a', 't', 'a', '/', 'a' + round % 26, 'a' + round / 26 % 26, 0};
    int file = create(name), unseen = fcntl(file, F_DUPFD, 0);
    put(file, 1);
    put(unseen, 2);
    CHECK(close(file) == 0 && close(unseen) == 0);
}

static void on_alarm(int signal) { (void)signal, one_round(); }

static void *many_rounds(void *unused) {
    for (int i = 0; i < 3000; i++) {
        free(malloc(5000 + i));
        one_round();
    }
    return unused;
}

static void mask_alarm(int how) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(how, &alarm, NULL);
}

static void handlers(void) {
    pthread_t thread;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    CHECK(pthread_create(&thread, NULL, many_rounds, NULL) == 0);
    many_rounds(NULL);
    pthread_join(thread, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    usleep(20000);
    printf("rounds %d\n", rounds);
}

static void *nearly_full(void *unused) {
    pthread_attr_t attributes;
    char *low;
    size_t bytes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&low, &bytes);
    volatile char taken[(char *)&bytes - low - 1536];
    taken[0] = 0;
    CHECK(chdir(".") == 0);
    one_round();
    return taken[0] ? NULL : unused;
}

static void small_stack(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    CHECK(pthread_create(&thread, &attributes, nearly_full, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void as_child(int file) {
    CHECK(close(file) == 0);
    for (int i = 0; i < 4; i++) put(create("data/child"), 100);
    _exit(chdir("data"));
}

/* What a child does to its descriptors and its folder is not the parent's doing. */
static void children(void) {
    static int file, status, ends[2];
    file = create("data/parent");
    if (vfork() == 0) as_child(file);
    CHECK(wait(&status) > 0 && status == 0);
    if (fork() == 0) as_child(file);
    CHECK(wait(&status) > 0 && status == 0 && pipe(ends) == 0);
    put(ends[1], 5);
    CHECK(read(ends[0], block, 5) == 5);
    put(file, 1);
    put(create("data/parent"), 2);
}

int main(int argc, char **argv) {
    mkdir("data", 0700);
    int is_every_way = !strcmp(argv[1], "every_way");
    if (is_every_way) put(create("data/before"), 23);
    /* The library's threads get no alarm, since what they open is not counted. */
    mask_alarm(SIG_BLOCK);
    start();
    mask_alarm(SIG_UNBLOCK);
    CASE(every_way);
    CASE(many_files);
    CASE(errors);
    CASE(cancellation);
    CASE(handlers);
    CASE(small_stack);
    CASE(children);
    MPI_Finalize();
    if (is_every_way) put(create("data/after"), 29);
}
