/* Planted causes of waiting, one for each case. */
#include "common.h"
#include <fcntl.h>

FUNCTION void balanced(double milliseconds) { WORK(milliseconds); }
FUNCTION void imbalanced(double milliseconds) { WORK(milliseconds); }

/* Gaps too short for their own samples, in which the heavier function is balanced. */
static void steps(int slow_rank_moves) {
    srand(1);
    for (int step = 0; step < 300; step++) {
        int slow = slow_rank_moves ? step % size : 1;
        balanced(4 + rand() % 100 * 0.002);
        imbalanced(rank == slow ? 3 : 0.3);
        MPI_Barrier(WORLD);
    }
}

FUNCTION void fixed(void) { steps(0); }
FUNCTION void moving(void) { steps(1); }

/* Nearly all of its time is the kernel's, and it makes no system call. */
FUNCTION void touch(volatile char *block, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += 4096) block[offset] = 1;
}

/* Both ranks touch a block, but only on rank 1 are its pages new each time. */
FUNCTION void page_faults(void) {
    const size_t bytes = 8 << 20;
    char *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(block, bytes, MADV_NOHUGEPAGE);
    for (int step = 0; step < 200; step++) {
        balanced(3 + rand() % 100 * 0.002);
        if (rank == 1) madvise(block, bytes, MADV_DONTNEED);
        touch(block, bytes);
        MPI_Barrier(WORLD);
    }
}

FUNCTION void even(void) {
    for (int step = 0; step < 10; step++) {
        double end = MPI_Wtime() + 0.1;
        while (MPI_Wtime() < end) balanced(0.1);
        MPI_Barrier(WORLD);
    }
}

FUNCTION void doze(void) { usleep(30000); }

FUNCTION void checkpoint(void) {
    static char block[1 << 16];
    int file = open("checkpoint", O_WRONLY | O_CREAT, 0600);
    for (double end = MPI_Wtime() + 0.03; MPI_Wtime() < end;) {
        for (int i = 0; i < 16; i++) CHECK(pwrite(file, block, sizeof block, i * sizeof block) > 0);
        fsync(file);
    }
    close(file);
}

static void rank_0_does(void (*action)(void)) {
    for (int step = 0; step < 25; step++) {
        balanced(5);
        if (rank == 0) action();
        MPI_Barrier(WORLD);
    }
}

FUNCTION void sleeper(void) { rank_0_does(doze); }
FUNCTION void writer(void) { rank_0_does(checkpoint); }

/* Rank 2 hears only from rank 1, which is late only because rank 0 is. */
FUNCTION void chain(void) {
    int token = 0;
    for (int step = 0; step < 5; step++) {
        if (rank == 0) imbalanced(100);
        if (rank > 0) MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank < 2) MPI_Send(&token, 1, MPI_INT, rank + 1, 0, WORLD);
    }
}

/* Many small messages one way, so that the ranks' files fill at different times. */
FUNCTION void stream(void) {
    for (int step = 0, word = 0; step < 40; step++) {
        if (rank == 1) imbalanced(20);
        for (int i = 0; i < 1000; i++)
            if (rank == 1) MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
            else MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE), MPI_Barrier(MPI_COMM_SELF);
        MPI_Barrier(WORLD);
    }
}

/* One gap that outlasts the first rate of samples. */
FUNCTION void long_gap(void) {
    if (rank == 0) {
        for (double end = MPI_Wtime() + 5; MPI_Wtime() < end;) balanced(10);
        for (double end = MPI_Wtime() + 3; MPI_Wtime() < end;) imbalanced(10);
    }
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    start();
    CASE(fixed);
    CASE(moving);
    CASE(page_faults);
    CASE(even);
    CASE(sleeper);
    CASE(writer);
    CASE(chain);
    CASE(stream);
    CASE(long_gap);
    return MPI_Finalize();
}
