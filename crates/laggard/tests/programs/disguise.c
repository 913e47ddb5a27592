/* Makes an MPI library seem to be a wrapper around another. It is linked before the library. */
#include "common.h"
#include <dlfcn.h>

#ifdef TRAMPOLINE
const char *mpitrampoline_version = "5.5.0";
#else
/* A wrapper has all functions of its own. These are those that the probe asks for. */
#define PASS_ON(name) \
    int own_##name(long a, long b, long c, long d, long e, long f, long g) __asm__("PMPI_" #name); \
    int own_##name(long a, long b, long c, long d, long e, long f, long g) { \
        int (*next)(long, long, long, long, long, long, long) = dlsym(RTLD_NEXT, "PMPI_" #name); \
        return next(a, b, c, d, e, f, g); \
    }
PASS_ON(Get_library_version) PASS_ON(Error_class) PASS_ON(Comm_rank) PASS_ON(Comm_size)
PASS_ON(Comm_remote_size) PASS_ON(Comm_test_inter) PASS_ON(Comm_group) PASS_ON(Comm_remote_group)
PASS_ON(Comm_get_parent) PASS_ON(Group_size) PASS_ON(Group_translate_ranks) PASS_ON(Group_incl)
PASS_ON(Group_free) PASS_ON(Type_size_x) PASS_ON(Get_elements_x) PASS_ON(Test_cancelled) PASS_ON(Topo_test)
PASS_ON(Cartdim_get) PASS_ON(Cart_shift) PASS_ON(Graph_neighbors_count) PASS_ON(Graph_neighbors)
PASS_ON(Dist_graph_neighbors_count) PASS_ON(Dist_graph_neighbors) PASS_ON(Info_create) PASS_ON(Info_free)
PASS_ON(Status_set_cancelled) PASS_ON(Status_set_elements_x) PASS_ON(Type_get_extent_x)
PASS_ON(Type_get_true_extent_x)

/* A wrapper that nobody has heard of, whose statuses are longer than those of the library. */
int PMPI_Testall(int count, MPI_Request *requests, int *flag, MPI_Status *statuses) {
    int (*next)(int, MPI_Request *, int *, MPI_Status *) = dlsym(RTLD_NEXT, "PMPI_Testall");
    int code = next(count, requests, flag, statuses);
    if (statuses != MPI_STATUSES_IGNORE && count == 2) memmove((char *)(statuses + 1) + 8, statuses + 1, sizeof *statuses);
    return code;
}
#endif
