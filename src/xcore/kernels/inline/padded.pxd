# Arrays of doubles that are padded to whole vectors, and arithmetic on them.

from libc.string cimport memset

from xcore.kernels.inline.vector cimport const_doubles, doubles


cdef inline Py_ssize_t whole_vectors(Py_ssize_t size) noexcept nogil:
    return (size + 7) // 8 * 8


cdef struct Tiled:
    # A symmetric matrix, of which only the 8 × 8 tiles that are not zero are stored.
    const double* tiles  # [tile, column, row]
    const int* columns  # [tile]
    const int* starts  # [strip + 1]: the first tile of each strip of 8 rows
    Py_ssize_t strips


cdef inline Tiled view_tiles(
    const double[:, :, ::1] tiles, const int[::1] columns, const int[::1] starts
) noexcept:
    return Tiled(&tiles[0, 0, 0], &columns[0], &starts[0], starts.shape[0] - 1)


cdef inline void add_tile(const_doubles t, const_doubles v, doubles out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(8):
        out[i] += (
            ((t[i] * v[0] + t[8 + i] * v[1]) + (t[16 + i] * v[2] + t[24 + i] * v[3]))
            + ((t[32 + i] * v[4] + t[40 + i] * v[5]) + (t[48 + i] * v[6] + t[56 + i] * v[7]))
        )


cdef inline void multiply(const Tiled* matrix, const_doubles vector, doubles out) noexcept nogil:
    cdef Py_ssize_t strip, tile
    memset(out, 0, 8 * matrix.strips * sizeof(double))
    for strip in range(matrix.strips):
        for tile in range(matrix.starts[strip], matrix.starts[strip + 1]):
            add_tile(matrix.tiles + 64 * tile, vector + 8 * matrix.columns[tile], out + 8 * strip)


cdef inline double dot(const_doubles a, const_doubles b, Py_ssize_t size) noexcept nogil:
    """Of whole vectors."""
    cdef double sums[8]
    cdef Py_ssize_t i, lane
    memset(sums, 0, sizeof(sums))
    for i in range(0, size, 8):
        for lane in range(8):
            sums[lane] += a[i + lane] * b[i + lane]
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))


cdef inline void add_scaled(doubles a, double by, const_doubles b, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        a[i] += by * b[i]
