/* cmarkov's kernels for C and C++ extension modules. There is nothing to link: cmarkov_import()
 * returns a table of functions, none of which needs the GIL. docs/cython-api.md is the manual. */
#ifndef CMARKOV_H
#define CMARKOV_H

#include <Python.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Goes up when a function is added to the end of the table. Nothing else ever changes. */
#define CMARKOV_API_VERSION 2

enum {
    CMARKOV_OK = 0,
    CMARKOV_BAD_ARGUMENT = 1,
    CMARKOV_WORKSPACE_TOO_SMALL = 2,
    CMARKOV_IMPOSSIBLE = 3
};

typedef struct {
    int version;

    size_t (*hmm_workspace_size)(int64_t n_states, int64_t n_steps);

    int (*forward)(int64_t n_states, int64_t n_steps, const double *startprob,
                   const double *transmat, const double *log_emissions, void *workspace,
                   size_t workspace_size, double *log_prob, double *log_alpha);

    int (*backward)(int64_t n_states, int64_t n_steps, const double *startprob,
                    const double *transmat, const double *log_emissions, void *workspace,
                    size_t workspace_size, double *log_prob, double *log_beta);

    int (*posteriors)(int64_t n_states, int64_t n_steps, const double *startprob,
                      const double *transmat, const double *log_emissions, void *workspace,
                      size_t workspace_size, double *log_prob, double *state_posteriors,
                      double *transition_counts);

    int (*viterbi)(int64_t n_states, int64_t n_steps, const double *startprob,
                   const double *transmat, const double *log_emissions, void *workspace,
                   size_t workspace_size, double *log_prob, int64_t *states);

    int (*viterbi_pruned)(int64_t n_states, int64_t n_steps, const double *startprob,
                          const double *transmat, const double *log_emissions, double beam,
                          int64_t top_k, void *workspace, size_t workspace_size, double *log_prob,
                          int64_t *states);

    size_t (*stream_workspace_size)(int64_t n_states);

    int (*stream_prepare)(int64_t n_states, const double *startprob, const double *transmat,
                          void *workspace, size_t workspace_size);

    int (*stream_step)(void *workspace, const double *log_emissions, const double *previous,
                       double *log_prob, double *log_filtered, double *filtered);

    double (*log_sum_exp)(int64_t n, const double *values);

    size_t (*uniformize_workspace_size)(int64_t n_states, int64_t n_rates);

    int (*uniformize)(int64_t n_states, const int64_t *indptr, const int64_t *indices,
                      const double *rates, const double *start, int64_t n_times,
                      const double *times, void *workspace, size_t workspace_size,
                      double *distributions, double *occupancies);

    size_t (*batch_workspace_size)(int64_t n_states, int64_t n_sequences, const int64_t *offsets);

    int (*batch_forward)(int64_t n_states, int64_t n_sequences, const int64_t *offsets,
                         const double *startprob, const double *transmat,
                         const double *log_emissions, void *workspace, size_t workspace_size,
                         double *log_probs, double *log_alpha);

    int (*batch_posteriors)(int64_t n_states, int64_t n_sequences, const int64_t *offsets,
                            const double *startprob, const double *transmat,
                            const double *log_emissions, void *workspace, size_t workspace_size,
                            double *log_probs, double *state_posteriors, double *transition_counts);

    int (*batch_viterbi)(int64_t n_states, int64_t n_sequences, const int64_t *offsets,
                         const double *startprob, const double *transmat,
                         const double *log_emissions, void *workspace, size_t workspace_size,
                         double *log_probs, int64_t *states);

    int (*stream_update)(void *workspace, const double *log_emissions, const double *previous,
                         double *log_prob, double *belief);
} cmarkov_api;

/* Call with the GIL, once. Returns NULL with an exception set on failure. */
static inline const cmarkov_api *cmarkov_import(void) {
    PyObject *module = PyImport_ImportModule("cmarkov.capi");
    if (!module) return NULL;
    const cmarkov_api *api = (const cmarkov_api *)PyCapsule_Import("cmarkov.capi._C_API", 0);
    Py_DECREF(module);
    if (api && api->version < CMARKOV_API_VERSION) {
        PyErr_SetString(PyExc_ImportError, "this module was compiled against a newer cmarkov");
        return NULL;
    }
    return api;
}

#ifdef __cplusplus
}
#endif

#endif
