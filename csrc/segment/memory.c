#define _DEFAULT_SOURCE /* for madvise */
#include "memory.h"

#include <stdint.h>
#include <stdlib.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

enum { LINE_PAIR = 128, HUGE_PAGE = 1 << 21 };

void *cm_seg_allocate(size_t count, size_t size, int zeroed) {
    if (count > PTRDIFF_MAX / 2 / size) return NULL;
    size_t bytes = count * size, alignment = bytes < HUGE_PAGE ? LINE_PAIR : HUGE_PAGE;
    char *block = zeroed ? calloc(bytes + alignment, 1) : malloc(bytes + alignment);
    if (!block) return NULL;
    void **memory = (void **)(block + alignment - (uintptr_t)block % alignment);
    memory[-1] = block;
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

void cm_seg_free(void *memory) {
    if (memory) free(((void **)memory)[-1]);
}
