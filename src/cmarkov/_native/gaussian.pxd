from cmarkov._native.small cimport Doubles


cdef struct Sums:
    # Of n components. Each has `entries` second moments: `width`, or a matrix of them.
    Py_ssize_t n, width, entries
    const double *weights
    const double *first
    const double *second
    const double *centers


cdef struct Terms:
    # An array broadcast over components, their entries or both. Without values, it is zero.
    const double *values
    Py_ssize_t row_step, step


cdef struct Sharing:
    Py_ssize_t n_tied
    bint spherical


cdef class HeldSums:
    cdef Doubles weights, first, second, centers
    cdef Sums sums


cdef HeldSums hold_sums(moments)
cdef void move(const Sums *sums, const double *centers, double *first, double *second) noexcept
cdef void pool(double *values, Py_ssize_t n, Py_ssize_t entries, Sharing sharing) noexcept
cdef Terms terms(Doubles held, Doubles spread) except *
cdef bint off_center(const Sums *sums, Terms least_variances, Terms scatter) noexcept
cdef void fit_means(const Sums *sums, const double *targets, const double *targets_weight,
                    const double *current, double *out) noexcept
cdef void fit_spread(const Sums *sums, const double *means, Terms scatter, Terms scatter_weight,
                     bint damped, Sharing sharing, const double *current, double *work,
                     double *out) noexcept
cdef void raise_to(const double *variances, Py_ssize_t n, Doubles least, double *out) noexcept
cdef double ratios(Terms scatter, Doubles variances) noexcept
cdef Py_ssize_t find_asymmetric(Doubles matrices) noexcept
