/* mixed SEED STEPS: a seeded random mixture of every sort of communication, with requests
 * that stay open over many steps. All ranks draw the same numbers. */
#include <mpi.h>
#include <stdlib.h>

#define OPEN 4

static unsigned long state;

static int draw(int below) {
    state = state * 6364136223846793005UL + 1442695040888963407UL;
    return (int)((state >> 33) % (unsigned long)below);
}

static void spin(int turns) {
    for (volatile int turn = 0; turn < turns; turn++) continue;
}

__attribute__((noinline)) static void even_work(int turns) { spin(turns); }

__attribute__((noinline)) static void uneven_work(int turns) { spin(turns + 1); }

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    state = strtoul(argv[1], NULL, 10);
    long steps = atol(argv[2]);
    int rank, size, in = 0, out = 0, sum = 0, exposed[2] = {0}, slots[OPEN], found;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Comm comm, of_barriers;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_dup(MPI_COMM_WORLD, &of_barriers);
    MPI_Win window;
    MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Group world, sender, receiver;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &previous, &sender);
    MPI_Group_incl(world, 1, &next, &receiver);
    MPI_Request open[OPEN][2], persistent[2], request, barrier = MPI_REQUEST_NULL;
    MPI_Status statuses[2];
    for (int slot = 0; slot < OPEN; slot++) open[slot][0] = open[slot][1] = MPI_REQUEST_NULL;
    MPI_Recv_init(&in, 1, MPI_INT, previous, 9, MPI_COMM_WORLD, &persistent[0]);
    MPI_Send_init(&out, 1, MPI_INT, next, 9, MPI_COMM_WORLD, &persistent[1]);

    for (long step = 0; step < steps; step++) {
        int slow = draw(2) ? 0 : draw(size), turns = draw(6000), tag = draw(3), slot = draw(OPEN);
        even_work(draw(1000));
        if (rank == slow) uneven_work(turns);
        switch (draw(12)) {
        case 0:
            MPI_Sendrecv(&out, 1, MPI_INT, next, tag, &in, 1, MPI_INT, previous, tag, comm, statuses);
            break;
        case 1:
            MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, tag, comm, &request);
            MPI_Ssend(&out, 1, MPI_INT, next, tag, comm);
            MPI_Wait(&request, statuses);
            break;
        case 2:
            MPI_Isend(&out, 1, MPI_INT, next, tag, comm, &request);
            MPI_Probe(previous, tag, comm, statuses);
            MPI_Recv(&in, 1, MPI_INT, previous, tag, comm, statuses);
            MPI_Request_free(&request);
            break;
        case 3:
            MPI_Irecv(&in, 1, MPI_INT, previous, tag, comm, &request);
            MPI_Send(&out, 1, MPI_INT, next, tag, comm);
            do MPI_Test(&request, &found, statuses);
            while (!found);
            break;
        case 4: /* These stay open while others on their channel come and go. */
            if (draw(8)) break;
            MPI_Waitall(2, open[slot], statuses);
            MPI_Irecv(&slots[slot], 1, MPI_INT, previous, 5, MPI_COMM_WORLD, &open[slot][0]);
            MPI_Isend(&out, 1, MPI_INT, next, 5, MPI_COMM_WORLD, &open[slot][1]);
            break;
        case 5:
            MPI_Startall(2, persistent);
            MPI_Waitall(2, persistent, statuses);
            break;
        case 6:
            MPI_Allreduce(&out, &sum, 1, MPI_INT, MPI_SUM, comm);
            break;
        case 7:
            MPI_Bcast(&sum, 1, MPI_INT, slow, comm);
            break;
        case 8:
            MPI_Barrier(of_barriers);
            if (draw(8)) break;
            MPI_Wait(&barrier, statuses);
            MPI_Ibarrier(of_barriers, &barrier);
            break;
        case 9:
            MPI_Win_post(sender, 0, window);
            MPI_Win_start(receiver, 0, window);
            MPI_Put(&out, 1, MPI_INT, next, 0, 1, MPI_INT, window);
            MPI_Win_complete(window);
            MPI_Win_wait(window);
            break;
        case 10:
            if (draw(50)) break;
            MPI_Comm_free(&comm);
            MPI_Comm_dup(MPI_COMM_WORLD, &comm);
            break;
        default:
            MPI_Reduce(&out, &sum, 1, MPI_INT, MPI_SUM, 0, comm);
        }
    }
    for (int slot = 0; slot < OPEN; slot++) MPI_Waitall(2, open[slot], statuses);
    MPI_Wait(&barrier, statuses);
    for (int side = 0; side < 2; side++) MPI_Request_free(&persistent[side]);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
