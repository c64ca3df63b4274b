/* Memory for tables that are read all over. */
#ifndef CM_SEGMENT_MEMORY_H
#define CM_SEGMENT_MEMORY_H

#include <stddef.h>

#if defined(__GNUC__)
#define CM_SEG_PREFETCH(address) __builtin_prefetch(address)
#elif defined(_M_X64)
#include <xmmintrin.h>
#define CM_SEG_PREFETCH(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define CM_SEG_PREFETCH(address) ((void)(address))
#endif

/* Memory that starts a pair of cache lines, or NULL. A large block asks for huge pages, which spare
 * scattered reads their TLB misses and a first write most of its page faults. */
void *cm_seg_allocate(size_t count, size_t size, int zeroed);
void cm_seg_free(void *memory);

#endif
