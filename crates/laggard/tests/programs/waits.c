/* Every way to wait, each in a function of its own. In all, rank 1 is late and rank 0 waits. */
#include "common.h"

static int out[2] = {1, 2}, in[2], flag;
static MPI_Request request;

FUNCTION void late(void) {
    if (rank == 1) usleep(100000);
}

static void late_message(MPI_Comm comm, int to) {
    late();
    MPI_Send(out, 1, MPI_INT, to, 7, comm);
}

static void receive(void) { MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE); }
static void post(void) { MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 7, WORLD, &request); }
static void finish(void) { MPI_Wait(&request, MPI_STATUS_IGNORE); }

/* What rank 0 does to get a late message. */
#define RECEIVER(name, ...) \
    FUNCTION void name(void) { \
        if (rank == 1) return late_message(WORLD, 0); \
        flag = 0; \
        __VA_ARGS__; \
    }
#define IGNORED MPI_STATUS_IGNORE
static MPI_Status statuses[2];
static MPI_Message message;
static int which;

RECEIVER(plain_receive, receive())
RECEIVER(wait_one, post(), finish())
RECEIVER(wait_all, post(), MPI_Waitall(1, &request, statuses))
RECEIVER(wait_any, post(), MPI_Waitany(1, &request, &which, IGNORED))
RECEIVER(wait_some, post(), MPI_Waitsome(1, &request, &flag, &which, statuses))
RECEIVER(spin_test, post(); while (!flag) MPI_Test(&request, &flag, IGNORED))
RECEIVER(spin_test_all, post(); while (!flag) MPI_Testall(1, &request, &flag, statuses))
RECEIVER(spin_test_any, post(); while (!flag) MPI_Testany(1, &request, &which, &flag, IGNORED))
RECEIVER(spin_test_some, post(); while (!flag) MPI_Testsome(1, &request, &flag, &which, statuses))
RECEIVER(nap_and_test, post(); while (!flag) usleep(500), MPI_Test(&request, &flag, IGNORED))
RECEIVER(probe, MPI_Probe(1, 7, WORLD, IGNORED), receive())
RECEIVER(spin_probe, while (!flag) MPI_Iprobe(1, 7, WORLD, &flag, IGNORED); receive())
RECEIVER(matched_probe, MPI_Mprobe(1, 7, WORLD, &message, IGNORED), MPI_Mrecv(in, 1, MPI_INT, &message, IGNORED))
RECEIVER(spin_matched_probe, while (!flag) MPI_Improbe(1, 7, WORLD, &flag, &message, IGNORED);
         MPI_Imrecv(in, 1, MPI_INT, &message, &request), finish())
RECEIVER(persistent, MPI_Recv_init(in, 1, MPI_INT, 1, 7, WORLD, &request), MPI_Start(&request), finish(),
         MPI_Request_free(&request))
RECEIVER(after_cancel, post(), MPI_Cancel(&request), finish(), receive())
/* This one never waits: it works between its polls. */
RECEIVER(overlap, post(); while (!flag) { WORK(0.2); MPI_Test(&request, &flag, IGNORED); })

/* What both ranks do, rank 1 late. */
#define BOTH(name, ...) \
    FUNCTION void name(void) { \
        late(); \
        __VA_ARGS__; \
    }
static int ones[2] = {1, 1}, places[2] = {0, 1};
static MPI_Comm made, ring, bridge;
static MPI_Win window;
static MPI_File file;
static MPI_Group other;

BOTH(ssend, if (rank) receive(); else MPI_Ssend(out, 1, MPI_INT, 1, 7, WORLD))
BOTH(sendrecv, MPI_Sendrecv(out, 1, MPI_INT, !rank, 7, in, 1, MPI_INT, !rank, 7, WORLD, IGNORED))
BOTH(barrier, MPI_Barrier(WORLD))
BOTH(bcast, MPI_Bcast(out, 1, MPI_INT, 1, WORLD))
BOTH(gather, MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, 0, WORLD))
BOTH(alltoallv, MPI_Alltoallv(out, ones, places, MPI_INT, in, ones, places, MPI_INT, WORLD))
BOTH(iallreduce, MPI_Iallreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD, &request), finish())
BOTH(split, MPI_Comm_split(WORLD, 0, -rank, &made))
BOTH(scan, MPI_Scan(out, in, 1, MPI_INT, MPI_SUM, made))
BOTH(neighbours, MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, ring))
BOTH(inter_barrier, MPI_Barrier(bridge))
BOTH(inter_bcast, MPI_Bcast(out, 1, MPI_INT, rank ? MPI_ROOT : 0, bridge))
BOTH(inter_message, if (rank) MPI_Send(out, 1, MPI_INT, 0, 7, bridge); else MPI_Recv(in, 1, MPI_INT, 0, 7, bridge, IGNORED))
BOTH(fence, MPI_Put(out, 1, MPI_INT, !rank, 0, 1, MPI_INT, window), MPI_Win_fence(MPI_MODE_NOSUCCEED, window))
BOTH(exposure, if (rank) MPI_Win_start(other, 0, window), MPI_Put(out, 1, MPI_INT, 0, 0, 1, MPI_INT, window), MPI_Win_complete(window);
     else MPI_Win_post(other, 0, window), MPI_Win_wait(window))
BOTH(file_open, MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file))
BOTH(file_write, MPI_File_write_ordered(file, out, 1, MPI_INT, IGNORED))
BOTH(finalize, MPI_Finalize())

/* The send has the longer wait, though the receive's sender is late too. */
FUNCTION void longest_of_two(void) {
    MPI_Request both[2];
    if (rank == 1) return (void)(usleep(10000), MPI_Send(out, 1, MPI_INT, 0, 7, WORLD), late(), receive());
    MPI_Irecv(in, 1, MPI_INT, 1, 7, WORLD, &both[0]);
    MPI_Issend(out, 1, MPI_INT, 1, 7, WORLD, &both[1]);
    MPI_Waitall(2, both, statuses);
}

/* The receive that is completed first was posted second, so it is the late message's. */
FUNCTION void posting_order(void) {
    if (rank == 1) return MPI_Send(out, 1, MPI_INT, 0, 7, WORLD), late_message(WORLD, 0);
    post();
    MPI_Recv(in + 1, 1, MPI_INT, 1, 7, WORLD, IGNORED);
    finish();
}

#if MPI_VERSION >= 4
BOTH(large_count, MPI_Allreduce_c(out, in, 1, MPI_INT, MPI_SUM, WORLD))

FUNCTION void persistent_collective(void) {
    MPI_Allreduce_init(out, in, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    late(), MPI_Start(&request), finish(), MPI_Request_free(&request);
}

FUNCTION void partitioned(void) {
    if (rank) MPI_Psend_init(out, 2, 1, MPI_INT, 0, 7, WORLD, MPI_INFO_NULL, &request);
    else MPI_Precv_init(in, 2, 1, MPI_INT, 1, 7, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (rank) MPI_Pready(0, request), late(), MPI_Pready(1, request);
    finish(), MPI_Request_free(&request);
}
#endif

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

/* Runs each case, and prints how long rank 0 spent in it. */
static void run(void (*const cases[])(void), char *names) {
    for (char *name; (name = strtok_r(names, ", ", &names));) {
        MPI_Barrier(WORLD);
        double began = now();
        (*cases++)();
        if (rank == 0) printf("%s %f\n", name, now() - began);
    }
}
#define RUN(...) run((void (*const[])(void)){__VA_ARGS__}, (char[]){#__VA_ARGS__})

int main(void) {
    start();
    RUN(plain_receive, wait_one, wait_all, wait_any, wait_some, spin_test, spin_test_all, spin_test_any, spin_test_some,
        nap_and_test, probe, spin_probe, matched_probe, spin_matched_probe, persistent, after_cancel, overlap,
        longest_of_two, posting_order, ssend, sendrecv, barrier, bcast, gather, alltoallv, iallreduce, split, scan);

    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &ring);
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, !rank, 5, &bridge);
    RUN(neighbours, inter_barrier, inter_bcast, inter_message);

    MPI_Group world;
    int *memory;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_excl(world, 1, &rank, &other);
    MPI_Win_allocate(64, 4, MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_fence(0, window);
    RUN(fence, exposure, file_open, file_write);
    MPI_Win_free(&window);
    MPI_File_close(&file);
#if MPI_VERSION >= 4
    if (rank == 0) puts("MPI-4");
    RUN(large_count, persistent_collective, partitioned);
#endif
    RUN(finalize);
}
