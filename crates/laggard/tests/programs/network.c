/* Traffic for the governor and the signs of congestion. Rank 0 goes on until it has seen what the
 * case is about, so that no case depends on the machine's speed. */
#include "common.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum { COUNT = 1 << 15, PATIENCE_SECONDS = 60 };
static long data[COUNT], result[COUNT];

static void finish(MPI_Request *request) {
    for (int done; MPI_Test(request, &done, MPI_STATUS_IGNORE), !done;) usleep(100);
}

/* Each of these brings rank 0's data to rank 1's result. */
FUNCTION static void by_send(void) {
    if (rank == 0) MPI_Send(data, COUNT, MPI_LONG, 1, 0, WORLD);
    else MPI_Recv(result, COUNT, MPI_LONG, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

FUNCTION static void by_collective(void) { MPI_Allreduce(data, result, COUNT, MPI_LONG, MPI_MAX, WORLD); }

static MPI_Request persistent;

FUNCTION static void by_persistent(void) {
    MPI_Start(&persistent);
    MPI_Wait(&persistent, MPI_STATUS_IGNORE);
}

static void by_polling(void) {
    MPI_Request request;
    if (rank == 0) MPI_Isend(data, COUNT, MPI_LONG, 1, 0, WORLD, &request);
    else MPI_Irecv(result, COUNT, MPI_LONG, 0, 0, WORLD, &request);
    finish(&request);
}

/* Repeats a transfer, and checks what arrives, until rank 0 finds `is_done`. */
static void repeat(void (*transfer)(void), int (*is_done)(void)) {
    double end = MPI_Wtime() + PATIENCE_SECONDS;
    for (long turn = 1, is_last = 0; !is_last; turn++) {
        CHECK(MPI_Wtime() < end);
        if (rank == 0) data[0] = is_last = is_done(), data[COUNT - 1] = turn;
        transfer();
        if (rank == 1) is_last = result[0], CHECK(result[COUNT - 1] == turn);
    }
}

/* Plays a port of 8 Gbit/s that is stalled half the time. A rank that spins sleeps only if held. */
static int has_slept_often(void) {
    static double first, written, paused;
    static long before, sleeps;
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    sleeps += before && usage.ru_nvcsw > before;
    double now = MPI_Wtime();
    if (!first) first = paused = now;
    if (now > written + 0.002) {
        int file = open("sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_wait", O_WRONLY);
        CHECK(dprintf(file, "%020.0f\n", (now - first) * 1e9 / 8 / 2) > 0 && !close(file));
        written = now;
    }
    /* After a pause the governor measures anew, in case the machine has become slower. */
    if (now > paused + 2) usleep(300000), paused = now;
    getrusage(RUSAGE_THREAD, &usage);
    before = usage.ru_nvcsw;
    return sleeps >= 100 && !(sleeps = before = 0);
}

static void stalls(void) {
    if (rank == 0) MPI_Send_init(data, COUNT, MPI_LONG, 1, 0, WORLD, &persistent);
    else MPI_Recv_init(result, COUNT, MPI_LONG, 0, 0, WORLD, &persistent);
    repeat(by_send, has_slept_often);
    repeat(by_collective, has_slept_often);
    repeat(by_persistent, has_slept_often);
    MPI_Request_free(&persistent);
}

static int own_socket = -1;

static void *pump(void *unused) {
    static char bytes[1 << 16];
    while ((rank ? recv(own_socket, bytes, sizeof bytes, 0) : send(own_socket, bytes, sizeof bytes, MSG_NOSIGNAL)) > 0) {}
    return unused;
}

/* Fills the link from the testbed's first host to its second, past MPI. */
static void start_own_stream(void) {
    struct sockaddr_in second = {.sin_family = AF_INET, .sin_addr = {inet_addr("10.77.0.2")}};
    socklen_t length = sizeof second;
    own_socket = socket(AF_INET, SOCK_STREAM, 0);
    if (rank == 1) {
        CHECK(!bind(own_socket, (void *)&second, length) && !listen(own_socket, 1));
        getsockname(own_socket, (void *)&second, &length);
    }
    MPI_Bcast(&second, length, MPI_BYTE, 1, WORLD);
    if (rank == 1) CHECK((own_socket = accept(own_socket, NULL, NULL)) >= 0);
    else CHECK(!connect(own_socket, (void *)&second, length));
    pthread_t thread;
    pthread_create(&thread, NULL, pump, NULL);
}

static int is_any_paced(void) {
    int paced = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++) {
        unsigned rate = ~0u;
        getsockopt(descriptor, SOL_SOCKET, SO_MAX_PACING_RATE, &rate, &(socklen_t){sizeof rate});
        CHECK(rate == ~0u || descriptor != own_socket);
        paced |= rate != ~0u;
    }
    return paced;
}

static void paced(void) {
    start_own_stream();
    repeat(by_polling, is_any_paced);
    for (double end = MPI_Wtime() + PATIENCE_SECONDS; is_any_paced(); usleep(1000)) CHECK(MPI_Wtime() < end);
}

static void steps(void) {
    double start = MPI_Wtime();
    for (int step = 0; step < 150; step++) {
        MPI_Request request;
        usleep(4000);
        MPI_Iallreduce(data, result, 1, MPI_LONG, MPI_SUM, WORLD, &request);
        finish(&request);
    }
    if (rank == 0) printf("seconds %f\n", MPI_Wtime() - start);
}

static void congested(void) {
    start_own_stream();
    steps();
}

static void filling(void) {
    for (int message = 0; message < 40; message++) by_polling();
}

int main(int argc, char **argv) {
    start();
    CASE(stalls);
    CASE(paced);
    CASE(steps);
    CASE(congested);
    CASE(filling);
    return MPI_Finalize();
}
