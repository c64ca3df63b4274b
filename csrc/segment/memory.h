/* Memory for tables that are read all over. */
#ifndef CM_SEGMENT_MEMORY_H
#define CM_SEGMENT_MEMORY_H

#include <stddef.h>

#include "prefetch.h"

/* Memory that starts a pair of cache lines, or NULL. A large block asks for huge pages, which spare
 * scattered reads their TLB misses and a first write most of its page faults. */
void *cm_seg_allocate(size_t count, size_t size, int zeroed);
void cm_seg_free(void *memory);

#endif
