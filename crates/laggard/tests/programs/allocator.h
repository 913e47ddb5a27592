/* An allocator whose blocks the C library's free would die of, and the other way round. */
#include <errno.h>
#include <malloc.h>

void *__libc_memalign(size_t, size_t), __libc_free(void *);
enum { MARK = 0x5eed0001 };

void *memalign(size_t alignment, size_t size) {
    size_t room = alignment < 32 ? 32 : alignment;
    char *base = size >> 47 ? NULL : __libc_memalign(room, room + size);
    if (!base) return errno = ENOMEM, NULL;
    size_t *block = (size_t *)(base + room);
    block[-1] = MARK, block[-2] = size, block[-3] = room;
    return block;
}

static size_t header(void *block, int word) { return ((volatile size_t *)((size_t)block - 8 * word))[0]; }

void free(void *block) {
    if (block) CHECK(header(block, 1) == MARK), __libc_free((char *)block - header(block, 3));
}

size_t malloc_usable_size(void *block) { return block ? header(block, 2) : 0; }
void *malloc(size_t size) { return memalign(16, size); }
void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }
void *valloc(size_t size) { return memalign(4096, size); }
void *pvalloc(size_t size) { return memalign(4096, size + 4096); }

void *calloc(size_t count, size_t size) {
    void *block = memalign(16, count * size);
    return block ? memset(block, 0, count * size) : NULL;
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    return alignment % 8 ? EINVAL : (*block = memalign(alignment, size)) ? 0 : ENOMEM;
}

void *realloc(void *old, size_t size) {
    size_t kept = malloc_usable_size(old);
    if (old && !size) return free(old), NULL;
    void *block = malloc(size);
    if (block && old) memcpy(block, old, kept < size ? kept : size), free(old);
    return block;
}
