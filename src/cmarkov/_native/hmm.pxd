from cmarkov._native.hmm_api cimport cm_data, cm_problem, cm_results


cdef int describe_data(X, cm_data *data) except -1
cdef int solve(cm_problem *problem, const cm_results *results) noexcept nogil
