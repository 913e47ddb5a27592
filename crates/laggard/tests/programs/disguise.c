/* Makes an MPI library seem to be a wrapper around another. It is linked before the library. */
#include "common.h"
#include <dlfcn.h>

#ifdef TRAMPOLINE
const char *mpitrampoline_version = "5.5.0";
#else
/* A wrapper that nobody has heard of, whose statuses are longer than those of the library. */
int PMPI_Get_library_version(char *version, int *length) {
    int (*next)(char *, int *) = dlsym(RTLD_NEXT, "PMPI_Get_library_version");
    return next(version, length);
}

int PMPI_Testall(int count, MPI_Request *requests, int *flag, MPI_Status *statuses) {
    int (*next)(int, MPI_Request *, int *, MPI_Status *) = dlsym(RTLD_NEXT, "PMPI_Testall");
    int code = next(count, requests, flag, statuses);
    if (statuses != MPI_STATUSES_IGNORE && count == 2) memmove((char *)(statuses + 1) + 8, statuses + 1, sizeof *statuses);
    return code;
}
#endif
