/* A hint that memory will soon be used. */
#ifndef CM_PREFETCH_H
#define CM_PREFETCH_H

#if defined(__GNUC__)
#define CM_PREFETCH(address) __builtin_prefetch(address)
#elif defined(_M_X64)
#include <xmmintrin.h>
#define CM_PREFETCH(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define CM_PREFETCH(address) ((void)(address))
#endif

#endif
