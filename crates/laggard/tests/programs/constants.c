/* What this library's own mpi.h says, for comparison with Laggard's table. */
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#define HANDLE(name) (sizeof(name) == 4 ? (intptr_t)(uint32_t)(intptr_t)(name) : (intptr_t)(name))

void constants(intptr_t *out) {
    intptr_t values[] = {
        sizeof(MPI_Comm), sizeof(MPI_Request), sizeof(MPI_Datatype), sizeof(MPI_Message), sizeof(MPI_Win),
        sizeof(MPI_Group), sizeof(MPI_Op), sizeof(MPI_File), sizeof(MPI_Count), sizeof(MPI_Status),
        offsetof(MPI_Status, MPI_SOURCE), offsetof(MPI_Status, MPI_TAG), offsetof(MPI_Status, MPI_ERROR),
        HANDLE(MPI_COMM_WORLD), HANDLE(MPI_COMM_SELF), HANDLE(MPI_COMM_NULL), HANDLE(MPI_REQUEST_NULL),
        HANDLE(MPI_BYTE), HANDLE(MPI_NO_OP), (intptr_t)MPI_STATUS_IGNORE, (intptr_t)MPI_STATUSES_IGNORE,
        (intptr_t)MPI_IN_PLACE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_PROC_NULL, MPI_ROOT, MPI_UNDEFINED, MPI_CART,
        MPI_GRAPH, MPI_DIST_GRAPH, MPI_ERR_TRUNCATE, MPI_ERR_IN_STATUS, MPI_ERR_PENDING,
        MPI_LOCK_EXCLUSIVE,
    };
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) out[i] = values[i];
}

/* A cancelled status of five billion bytes, in the fields that only the library may set. */
void fill(MPI_Status *status) {
    MPI_Init(NULL, NULL);
    MPI_Status_set_elements_x(status, MPI_BYTE, 5000000000);
    MPI_Status_set_cancelled(status, 1);
    status->MPI_SOURCE = 1, status->MPI_TAG = 2, status->MPI_ERROR = 3;
}
