/* Loads MPI itself, with local scope, and looks its functions up. */
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
    int (*init)(void *, void *) = dlsym(library, "MPI_Init");
    int (*finalize)(void) = dlsym(library, "MPI_Finalize");
    void (*synchronise)(void) = dlsym(library, "synchronise");
    init(NULL, NULL);
    synchronise();
    return finalize();
}
