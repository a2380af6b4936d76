from xcore.kernels.inline.listed cimport Listed


cdef class Density:
    cdef object arguments, arrays
    cdef Listed rows
    cdef readonly Py_ssize_t dimension, size
    cdef Py_ssize_t group_size, wide_size, wide_dimension
    cdef bint simplex, curved
    cdef double sink
    cdef double[::1] link, drift, power, low, high, wall, centre, slope
    cdef double[:, ::1] curvature
    cdef double[::1] softplus, share, ln_theta, theta, delta, by_theta, by_ln, pull
    cdef float[::1] single, running

    cdef void transform(self, const double* x) noexcept nogil
    cdef void pull_back(self, double* gradient) noexcept nogil
    cdef double ln_likelihood(self, bint with_value) noexcept nogil
    cdef double ln_prior(self, bint with_value) noexcept nogil
    cdef double at(self, const double* x, bint with_value, double* gradient) noexcept nogil
