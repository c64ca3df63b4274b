/* What every fallible C function returns. */
#ifndef CM_STATUS_H
#define CM_STATUS_H

enum {
    CM_OK = 0,
    CM_BAD_ARGUMENT = 1,
    CM_NO_MEMORY = 2,
    CM_INTERRUPTED = 3,
    CM_IMPOSSIBLE = 4 /* a sequence has probability zero */
};

#endif
