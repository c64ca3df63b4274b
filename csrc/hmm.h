/* The hidden Markov model kernels. */
#ifndef CM_HMM_H
#define CM_HMM_H

typedef struct cm_hmm_kernels {
    int lanes;
} cm_hmm_kernels;

#endif
