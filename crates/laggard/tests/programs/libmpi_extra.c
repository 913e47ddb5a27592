/* Stands for a part of an MPI library, by its name. It does known things inside MPI_Barrier, and has
 * performance variables like MVAPICH2's. With OWN_ALLOCATOR it brings malloc and munmap as that does. */
#include "common.h"
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

const char *task = "";
void *blocks[8];
static unsigned long long barriers;

static void *on_own_thread(void *unused) {
    char *text = memset(calloc(1, 700), 'x', 699);
    blocks[0] = strdup(text);
    free(text);
    return unused;
}

int MPI_Barrier(MPI_Comm comm) {
    int access = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    barriers++;
    if (!strcmp(task, "allocate")) {
        blocks[0] = malloc(1), blocks[1] = calloc(2, 5), blocks[2] = realloc(NULL, 100);
        blocks[3] = memalign(64, 1000), blocks[4] = aligned_alloc(16, 10000), blocks[5] = valloc(100000);
        CHECK(!posix_memalign(&blocks[6], 4096, 1000000) && posix_memalign(&blocks[7], 3, 8));
        blocks[7] = reallocarray(NULL, 1000, 10000);
    } else if (!strcmp(task, "adopt")) {
        blocks[0] = realloc(blocks[0], 5000);
    } else if (!strcmp(task, "thread")) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, on_own_thread, NULL) && !pthread_join(thread, NULL));
    } else if (!strcmp(task, "map")) {
        int id = shmget(IPC_PRIVATE, 1 << 20, 0600);
        blocks[0] = mmap(NULL, 16 << 12, access, flags, -1, 0), blocks[1] = shmat(id, NULL, 0);
        blocks[2] = mmap(NULL, 1 << 30, PROT_NONE, flags, -1, 0);
        shmctl(id, IPC_RMID, NULL);
    } else {
        return PMPI_Barrier(comm);
    }
    task = "";
    return MPI_SUCCESS;
}

#ifdef FOR_PEERS
int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    int code = PMPI_Init_thread(argc, argv, required, provided);
    PMPI_Comm_size(WORLD, &size);
    for (int peer = 1; peer < size; peer++) blocks[0] = malloc(3 << 20);
    return code;
}
#endif

#ifdef VARIABLES
/* Indices 1 and 3 are one name under two classes, and the others are invalid. */
int PMPI_T_pvar_get_num(int *count) { return *count = 5, MPI_SUCCESS; }

int PMPI_T_pvar_get_info(int index, char *name, int *length, int *verbosity, int *class, MPI_Datatype *type,
                         MPI_T_enum *names, char *text, int *text_length, int *bind, int *readonly,
                         int *continuous, int *atomic) {
    (void)length, (void)verbosity, (void)names, (void)text, (void)text_length, (void)readonly, (void)atomic;
    if (index != 1 && index != 3) return MPI_T_ERR_INVALID_INDEX;
    strcpy(name, "mem_allocated");
    *class = index == 1 ? MPI_T_PVAR_CLASS_LEVEL : MPI_T_PVAR_CLASS_HIGHWATERMARK;
    *type = MPI_UNSIGNED_LONG_LONG, *bind = MPI_T_BIND_NO_OBJECT, *continuous = 1;
    return MPI_SUCCESS;
}

int PMPI_T_pvar_handle_alloc(MPI_T_pvar_session session, int index, void *object, MPI_T_pvar_handle *handle,
                             int *count) {
    (void)session, (void)object;
    return *handle = (MPI_T_pvar_handle)(size_t)index, *count = 1, MPI_SUCCESS;
}

int PMPI_T_pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *value) {
    (void)session;
    return *(unsigned long long *)value = 1000 * (size_t)handle + barriers, MPI_SUCCESS;
}
#endif

#ifdef USES_NEW
void *_Znwm(size_t bytes);
void *with_new(void) { return _Znwm(1); }
#endif

#ifdef OWN_ALLOCATOR
#include "allocator.h"
int munmap(void *address, size_t length) { return syscall(SYS_munmap, address, length); }
#endif
