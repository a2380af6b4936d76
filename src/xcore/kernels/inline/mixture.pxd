# The likelihood Σ_i ln(o_i + Σ_j W_ij θ_j) on rows stored in blocks.
#
# A block holds LANES rows in single precision, one component after another, so that each loop
# below runs across rows. Only the components within a block's span are not zero.

from libc.math cimport log
from libc.string cimport memset

from xcore.kernels.inline.vector cimport const_doubles, const_floats, doubles, floats

cdef enum:
    LANES = 64
    WIDTH = 16  # lanes of a running sum: a quarter of a block
    FLUSH = 32  # blocks summed in single precision before the sum moves to double


cdef struct Blocks:
    const float* weights  # [count, size, LANES]
    const float* offsets  # [count, LANES]
    const int* spans  # [count, 2]
    Py_ssize_t count
    int size


cdef inline Blocks view_blocks(
    const float[:, :, ::1] weights, const float[:, ::1] offsets, const int[:, ::1] spans
) noexcept:
    cdef Blocks rows = Blocks(NULL, NULL, NULL, weights.shape[0], <int>weights.shape[1])
    if rows.count:
        rows.weights, rows.offsets, rows.spans = &weights[0, 0, 0], &offsets[0, 0], &spans[0, 0]
    return rows


cdef inline const float* block_at(const Blocks* rows, Py_ssize_t index) noexcept nogil:
    return rows.weights + index * rows.size * LANES


cdef inline void narrow(const_doubles theta, int size, floats out) noexcept nogil:
    """θ in single precision, held where its products with weights are normal numbers."""
    cdef int j
    for j in range(size):
        out[j] = <float>(1e-20 if theta[j] < 1e-20 else 1e30 if theta[j] > 1e30 else theta[j])


cdef inline void sum_rows(
    const Blocks* rows, Py_ssize_t index, const_floats theta, floats out
) noexcept nogil:
    """o + W θ for the rows of one block."""
    cdef const_floats block = block_at(rows, index)
    cdef const_floats offsets = rows.offsets + index * LANES
    cdef Py_ssize_t j, lane
    for lane in range(LANES):
        out[lane] = offsets[lane]
    for j in range(rows.spans[2 * index], rows.spans[2 * index + 1]):
        for lane in range(LANES):
            out[lane] += block[j * LANES + lane] * theta[j]


cdef inline void add_columns(
    const_floats block, Py_ssize_t first, Py_ssize_t last, const_floats factor, floats running
) noexcept nogil:
    """Add Σ_i factor_i W_ij to the running sum of each component j."""
    cdef Py_ssize_t j, lane
    cdef const float* column
    for j in range(first, last):
        column = block + j * LANES
        for lane in range(WIDTH):
            running[j * WIDTH + lane] += (
                (column[lane] * factor[lane] + column[lane + 16] * factor[lane + 16])
                + (column[lane + 32] * factor[lane + 32] + column[lane + 48] * factor[lane + 48])
            )


cdef inline void flush(floats running, Py_ssize_t count, doubles totals, int width) noexcept nogil:
    """Move `count` running sums, each of `width` lanes, into their totals."""
    cdef Py_ssize_t j, lane
    cdef float total
    for j in range(count):
        total = 0
        for lane in range(width):
            total += running[j * width + lane]
        totals[j] += total
    memset(running, 0, count * width * sizeof(float))


cdef inline double sum_logs(const_floats sums, Py_ssize_t count) noexcept nogil:
    """Σ ln of up to 64 values, a multiple of eight. A product of eight floats fits a double.

    Columns of either sign can leave a sum under 0, which counts as the least that a float holds.
    """
    cdef float least = 1e-37, value
    cdef double product[8]
    cdef double total = 0
    cdef Py_ssize_t part, lane, width = count // 8
    for lane in range(width):
        product[lane] = 1
    for part in range(8):
        for lane in range(width):
            value = sums[part * width + lane]
            product[lane] *= value if not value < least else least
    for lane in range(width):
        total += log(product[lane])
    return total


cdef inline double add_mixture(
    const Blocks* rows, const_floats theta, bint with_value, floats running, double* gradient
) noexcept nogil:
    """Add the gradient in θ to `gradient`, unless that is NULL, and return the value.

    `running` is zeroed scratch of size × WIDTH, and is left zeroed.
    """
    cdef float sums[LANES]
    cdef double value = 0
    cdef Py_ssize_t index, lane
    for index in range(rows.count):
        sum_rows(rows, index, theta, sums)
        if with_value:
            value += sum_logs(sums, LANES)
        if gradient == NULL:
            continue
        for lane in range(LANES):
            sums[lane] = <float>1 / sums[lane]
        add_columns(
            block_at(rows, index), rows.spans[2 * index], rows.spans[2 * index + 1], sums, running
        )
        if index % FLUSH == FLUSH - 1 or index == rows.count - 1:
            flush(running, rows.size, gradient, WIDTH)
    return value
