from xcore.kernels.inline.listed cimport Listed
from xcore.kernels.inline.padded cimport Tiled


cdef class Density:
    cdef object arguments, model, by_parameter, by_component
    cdef Listed rows
    cdef Tiled curvature, precision
    cdef object tiles  # owns the memory of `precision`: a thread may replace the prior's copy
    cdef readonly Py_ssize_t dimension, count, size
    cdef Py_ssize_t wide_dimension, wide_count, wide_size
    cdef bint compiled, softened
    cdef Py_ssize_t classes, divided
    cdef const double[::1] ln_split
    cdef const double[:, ::1] design
    cdef double[::1] split, moved
    cdef const int[:, ::1] runs, boxed
    cdef const double[::1] linear, rate, low, high, wall, total_powers
    cdef const double[:, ::1] totals
    cdef double[::1] softplus, share, rest, values, exponentials, by_value, pull
    cdef double[::1] centre, slope, theta, delta, by_theta
    cdef float[::1] single, running

    cdef void place(self, const double* x) noexcept nogil
    cdef void divide(self) noexcept nogil
    cdef void gather(self) noexcept nogil
    cdef double ln_likelihood(self, bint with_value, bint with_gradient) noexcept nogil
    cdef double ln_prior(self, bint with_value) noexcept nogil
    cdef double pull_back(self, const double* x, double* gradient) noexcept nogil
    cdef double at(self, const double* x, bint with_value, double* gradient) except? -1e300 nogil
