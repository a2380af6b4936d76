# Σ_i ln(o_i + Σ_j W_ij θ_j) on rows that the sampler visits thousands of times.
#
# Unlike `_mixture`, a block stores only the components that it uses, and lists them. That takes
# longer to pack, and is a third of the work where each row touches a few scattered cells.

from xcore.kernels.inline.mixture cimport FLUSH, WIDTH, flush, sum_logs
from xcore.kernels.inline.vector cimport const_floats, floats

cdef enum:
    ROWS = 32  # in a block: twice WIDTH


cdef struct Listed:
    const float* weights  # [entry, ROWS]
    const float* offsets  # [block, ROWS]
    const int* components  # [entry]
    const int* starts  # [block + 1]: each block's first entry
    Py_ssize_t count
    int size


cdef inline void sum_block(
    const Listed* rows, Py_ssize_t block, const_floats theta, floats sums
) noexcept nogil:
    cdef const_floats weights = rows.weights
    cdef Py_ssize_t entry, lane
    cdef float value
    for lane in range(ROWS):
        sums[lane] = rows.offsets[block * ROWS + lane]
    for entry in range(rows.starts[block], rows.starts[block + 1]):
        value = theta[rows.components[entry]]
        for lane in range(ROWS):
            sums[lane] += weights[entry * ROWS + lane] * value


cdef inline void add_column(const_floats column, const_floats by, floats running) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(WIDTH):
        running[lane] += column[lane] * by[lane] + column[lane + WIDTH] * by[lane + WIDTH]


cdef inline double add_listed(
    const Listed* rows, const_floats theta, bint with_value, floats running, double* gradient
) noexcept nogil:
    """Add the gradient in θ to `gradient`, and return the value.

    `running` is zeroed scratch of size × WIDTH, and is left zeroed.
    """
    cdef float sums[ROWS]
    cdef double value = 0
    cdef Py_ssize_t block, entry, lane
    for block in range(rows.count):
        sum_block(rows, block, theta, sums)
        if with_value:
            value += sum_logs(sums, ROWS)
        for lane in range(ROWS):
            sums[lane] = <float>1 / sums[lane]
        for entry in range(rows.starts[block], rows.starts[block + 1]):
            add_column(rows.weights + entry * ROWS, sums, running + rows.components[entry] * WIDTH)
        if block % (8 * FLUSH) == 8 * FLUSH - 1 or block == rows.count - 1:
            flush(running, rows.size, gradient)
    return value
