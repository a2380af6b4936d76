# Arrays of doubles that are aligned and padded to whole vectors, and arithmetic on them.

from libc.string cimport memset

from xcore.kernels.inline.vector cimport const_doubles, doubles


cdef inline Py_ssize_t whole_vectors(Py_ssize_t size) noexcept nogil:
    return (size + 7) // 8 * 8


cdef inline aligned(shape, dtype):
    """Zeros that start on a cache line, so that no vector is loaded from two."""
    import numpy as np

    cdef Py_ssize_t size = 8, length
    for length in shape:
        size *= length
    raw = np.zeros(size + 64, np.uint8)
    cdef const unsigned char[::1] view = raw
    return np.ndarray(shape, dtype, raw, (64 - <size_t>&view[0] % 64) % 64)


cdef inline padded(values):
    """A copy whose axes are filled up with zeros to whole vectors."""
    shape = values.shape
    out = aligned([whole_vectors(size) for size in shape], float)
    out[tuple([slice(size) for size in shape])] = values
    return out


cdef inline void multiply(
    const_doubles matrix, const_doubles vector, Py_ssize_t size, doubles out
) noexcept nogil:
    """A padded symmetric matrix times a vector."""
    cdef Py_ssize_t i, j
    cdef const double* row
    memset(out, 0, size * sizeof(double))
    for j in range(0, size, 4):
        row = matrix + j * size
        for i in range(size):
            out[i] += (
                (row[i] * vector[j] + row[size + i] * vector[j + 1])
                + (row[2 * size + i] * vector[j + 2] + row[3 * size + i] * vector[j + 3])
            )


cdef inline double dot(const_doubles a, const_doubles b, Py_ssize_t size) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(size):
        total += a[i] * b[i]
    return total


cdef inline void add_scaled(doubles a, double by, const_doubles b, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        a[i] += by * b[i]
