/* Lets the caller stop the work on one long text. */
#ifndef CM_SEGMENT_WATCH_H
#define CM_SEGMENT_WATCH_H

#include <stddef.h>

enum { CM_SEG_STRETCH = 1 << 18 }; /* steps between two questions */

/* All zeros never stops. Once `stopped` is set, every result is incomplete and must not be used. */
typedef struct {
    void *context;
    int (*interrupted)(void *context);
    int stopped;
} cm_seg_watch;

/* Whether to give up at this step of a loop. */
static inline int cm_seg_must_stop(cm_seg_watch *watch, ptrdiff_t step) {
    if (step & (CM_SEG_STRETCH - 1) || !step || !watch->interrupted) return 0;
    return watch->stopped |= watch->interrupted(watch->context);
}

#endif
