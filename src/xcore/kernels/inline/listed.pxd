# Σ_i ln(o_i + Σ_j W_ij θ_j) on rows that the sampler visits thousands of times.
#
# Unlike in `mixture`, a block stores only the components that it uses, and lists them. That takes
# longer to pack, and is a third of the work where each row touches a few scattered cells.

from xcore.kernels.inline.mixture cimport FLUSH, flush, sum_logs
from xcore.kernels.inline.vector cimport REGISTER, Register, const_floats, floats, inverse

cdef enum:
    ROWS = 32  # in a block
    MOST_PARTS = 8  # registers that they fill


cdef struct Listed:
    const float* weights  # [entry, ROWS]
    const float* offsets  # [block, ROWS]
    const int* components  # [entry]
    const int* starts  # [block + 1]: each block's first entry
    Py_ssize_t count
    int size


cdef inline double add_listed(
    const Listed* rows, const_floats theta, bint with_value, floats running, double* gradient
) noexcept nogil:
    """Add the gradient in θ to `gradient`, unless that is NULL, and return the value.

    `running` is zeroed scratch of size × REGISTER, and is left zeroed.
    """
    cdef Register sums[MOST_PARTS]
    cdef Register copy[MOST_PARTS]
    cdef Register total
    cdef const Register* column
    cdef const int* components = rows.components
    cdef const float* weights = rows.weights
    cdef float share
    cdef double value = 0
    cdef Py_ssize_t block, entry, first, last, k, parts = ROWS // REGISTER
    for block in range(rows.count):
        first, last = rows.starts[block], rows.starts[block + 1]
        for k in range(parts):
            sums[k] = (<const Register*>(rows.offsets + block * ROWS))[k]
        for entry in range(first, last):
            column, share = <const Register*>(weights + entry * ROWS), theta[components[entry]]
            for k in range(parts):
                sums[k] += column[k] * share
        if with_value:
            for k in range(parts):
                copy[k] = sums[k]
            value += sum_logs(<float*>copy, ROWS)
        if gradient == NULL:
            continue
        for k in range(parts):
            sums[k] = inverse(sums[k])
        for entry in range(first, last):
            column = <const Register*>(weights + entry * ROWS)
            total = (<Register*>running)[components[entry]]
            for k in range(parts):
                total += column[k] * sums[k]
            (<Register*>running)[components[entry]] = total
        if block % (4 * FLUSH) == 4 * FLUSH - 1 or block == rows.count - 1:
            flush(running, rows.size, gradient, REGISTER)
    return value
