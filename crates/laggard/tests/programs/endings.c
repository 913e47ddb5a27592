/* Jobs that end badly, and long ones. */
#include "common.h"
#include <signal.h>
#include <sys/resource.h>

static int word;

/* Rank 0 is left in a receive, for longer than the recording may lose, before rank 1 goes on. */
static void strand_rank_0(void) {
    for (int i = 0; i < 100; i++) MPI_Barrier(WORLD);
    if (rank == 0) MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    usleep(1000000);
}

FUNCTION void aborts(void) { strand_rank_0(), MPI_Abort(WORLD, 5); }
FUNCTION void crashes(void) { strand_rank_0(), *(volatile int *)(long)word = 1; }
FUNCTION void exits(void) { strand_rank_0(), exit(3); }
FUNCTION void is_killed(void) { strand_rank_0(), raise(SIGKILL); }
FUNCTION void hangs(void) { strand_rank_0(), fclose(fopen("hanging", "w")), pause(); }

static void own_handler(int signal) { _exit(write(1, "handled\n", 8) > 0 ? signal : 0); }
FUNCTION void handles_its_crash(void) { signal(SIGSEGV, own_handler), crashes(); }

static long peak_kilobytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* Three calls a round. Prints how much memory grew after the first twentieth. */
FUNCTION void rounds(long count) {
    long early = 0;
    for (long i = 0; i < count; i++) {
        MPI_Request request;
        int in;
        MPI_Irecv(&in, 1, MPI_INT, rank, 0, WORLD, &request);
        MPI_Send(&word, 1, MPI_INT, rank, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (i == count / 20) early = peak_kilobytes();
    }
    printf("growth_kB %ld\n", peak_kilobytes() - early);
}

int main(int argc, char **argv) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    start();
    CASE(aborts);
    CASE(crashes);
    CASE(exits);
    CASE(is_killed);
    CASE(hangs);
    CASE(handles_its_crash);
    if (argc > 2) rounds(atol(argv[2]));
    return MPI_Finalize();
}
