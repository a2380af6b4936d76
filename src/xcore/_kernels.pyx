"""Loops over rows: the Gamma–Poisson integrals and the mixture likelihood.

Callers check shapes and allocate the outputs. Every loop releases the GIL.
"""

import numpy as np

from libc.math cimport INFINITY, fabsf
from libc.string cimport memcpy, memset

from xcore.kernels.inline.gamma_poisson cimport Galaxy, ln_weights
from xcore.kernels.inline.mixture cimport (
    FLUSH, LANES, WIDTH, Blocks, add_columns, add_mixture, block_at, flush, narrow, sum_rows,
    view_blocks,
)
from xcore.kernels.inline.vector cimport (
    REGISTER, Register, const_doubles, const_floats, filled, floats, vector_exp, vector_log,
)

from xcore.kernels.layouts import aligned

cdef enum:
    GROUP = 4  # steps whose remainders are summed at once

# Leaving this much out of each u changes the sum of the remainders by as much times Σ u².
cdef float NEGLIGIBLE = 1e-6

BLOCK_ROWS, GROUP_STEPS = LANES, GROUP
# Weights under 1e-15 of their row's largest become zero, which keeps products of two normal.
cdef double DEPTH = 34.5
LN_WEIGHT_DEPTH = DEPTH


def gamma_poisson(
    const double[::1] counts,
    const double[::1] first,
    const double[::1] growth,
    const double[::1] gain,
    const double[::1] scales,
    double alpha,
    double depth,
    double[:, ::1] out,
):
    """ln w of A17 eq. 21, for each galaxy and each scale L_j."""
    cdef Py_ssize_t i, size = scales.shape[0]
    # Padded to whole vectors, so that no loop ends in scalar code.
    cdef Py_ssize_t padded = (size + 7) // 8 * 8
    cdef double[:, ::1] work = np.full((3, padded), scales[size - 1])
    cdef Galaxy galaxy
    with nogil:
        memcpy(&work[0, 0], &scales[0], size * sizeof(double))
        for i in range(counts.shape[0]):
            galaxy = Galaxy(counts[i], alpha, first[i], growth[i])
            ln_weights(&galaxy, gain[i], &work[0, 0], padded, depth, &work[1, 0], &work[2, 0])
            memcpy(&out[i, 0], &work[2, 0], size * sizeof(double))


cdef inline bint scale_column(const_doubles ln_w, const_doubles largest, floats out) noexcept nogil:
    """exp(ln w − largest) across a block; whether any is above zero."""
    cdef Py_ssize_t lane
    cdef double below
    cdef long used = 0
    for lane in range(LANES):
        below = ln_w[lane] - largest[lane]
        out[lane] = <float>(vector_exp(below) if below > -DEPTH else 0.0)
        used += below > -DEPTH
    return used > 0


def pack(
    const double[:, ::1] ln_w,
    const double[::1] ln_offsets,
    float[:, :, ::1] weights,
    float[:, ::1] offsets,
    int[:, ::1] spans,
):
    """Scale each row to a largest entry of 1 and store it in blocks; return Σ ln of the scales.

    This is the log-sum-exp shift, done once. Rows that fill up the last block have o = 1, W = 0.
    """
    cdef Py_ssize_t index, lane, j, used, size = ln_w.shape[1]
    cdef double[:, ::1] turned = np.empty((size + 1, LANES))
    cdef double largest[LANES]
    cdef double total = 0
    with nogil:
        for index in range(weights.shape[0]):
            used = min(<Py_ssize_t>LANES, ln_w.shape[0] - index * LANES)
            for lane in range(used):
                for j in range(size):
                    turned[j, lane] = ln_w[index * LANES + lane, j]
                turned[size, lane] = ln_offsets[index * LANES + lane]
            for lane in range(used, LANES):
                turned[:size, lane] = -INFINITY
                turned[size, lane] = 0
            memcpy(largest, &turned[size, 0], sizeof(largest))
            for j in range(size):
                for lane in range(LANES):
                    largest[lane] = max(turned[j, lane], largest[lane])
            for lane in range(LANES):
                total += largest[lane]
            scale_column(&turned[size, 0], largest, &offsets[index, 0])
            spans[index, 0] = spans[index, 1] = 0
            for j in range(size):
                if scale_column(&turned[j, 0], largest, &weights[index, j, 0]):
                    if spans[index, 1] == 0:
                        spans[index, 0] = <int>j
                    spans[index, 1] = <int>j + 1
    return total


def mixture(blocks, const double[:, ::1] thetas, double[::1] values, double[:, ::1] gradients):
    """Σ ln(o + W θ) for each θ, and its gradient added to `gradients` unless that is None."""
    cdef Blocks rows = view_blocks(blocks[0], blocks[1], blocks[2])
    cdef float[::1] theta = np.empty(rows.size, np.float32)
    cdef float[::1] running = np.zeros(rows.size * WIDTH, np.float32)
    cdef bint with_gradient = gradients is not None
    cdef Py_ssize_t d
    with nogil:
        for d in range(thetas.shape[0]):
            narrow(&thetas[d, 0], rows.size, &theta[0])
            values[d] = add_mixture(
                &rows, &theta[0], True, &running[0], &gradients[d, 0] if with_gradient else NULL
            )


def row_sums(blocks, const double[::1] theta, float[:, ::1] out):
    """o + W θ for every row."""
    cdef Blocks rows = view_blocks(blocks[0], blocks[1], blocks[2])
    cdef float[::1] single = np.empty(rows.size, np.float32)
    cdef Py_ssize_t index
    with nogil:
        narrow(&theta[0], rows.size, &single[0])
        for index in range(rows.count):
            sum_rows(&rows, index, &single[0], &out[index, 0])


def moments(blocks, const float[:, ::1] factors, double[:, ::1] out):
    """With R_i = factor_i W_i, add the upper triangle of Σ R Rᵀ to `out`, and Σ R to a last row."""
    cdef Blocks rows = view_blocks(blocks[0], blocks[1], blocks[2])
    cdef float[:, ::1] running = np.zeros((rows.size + 1, rows.size * WIDTH), np.float32)
    cdef float scaled[LANES]
    cdef const float* block
    cdef const float* factor
    cdef Py_ssize_t index, j, lane, first, last, low = rows.size, high = 0
    with nogil:
        for index in range(rows.count):
            block, factor = block_at(&rows, index), &factors[index, 0]
            first, last = rows.spans[2 * index], rows.spans[2 * index + 1]
            low, high = min(low, first), max(high, last)
            add_columns(block, first, last, factor, &running[rows.size, 0])
            for j in range(first, last):
                for lane in range(LANES):
                    scaled[lane] = (block[j * LANES + lane] * factor[lane]) * factor[lane]
                add_columns(block, j, last, scaled, &running[j, 0])
            if index % FLUSH == FLUSH - 1 or index == rows.count - 1:
                flush(&running[rows.size, 0], rows.size, &out[rows.size, 0], WIDTH)
                for j in range(low, high):
                    flush(&running[j, j * WIDTH], high - j, &out[j, j], WIDTH)
                low, high = rows.size, 0


cdef inline void remainder_terms(const_floats dots, floats terms) noexcept nogil:
    """ln(1 + u) − u + u²/2, for a block's u under each step of a group."""
    cdef float u, s, t, tail
    cdef double wide
    cdef int far = 0
    cdef Py_ssize_t k
    for k in range(GROUP * LANES):
        # ln(1 + u) = 2 atanh s, whose leading terms cancel by hand. Good to 1e-7 for |s| < 1/3.
        u = dots[k]
        s = u / (<float>2 + u)
        t = s * s
        far += t > <float>(1.0 / 9)
        tail = <float>(2.0 / 7) + t * (<float>(2.0 / 9) + t * <float>(2.0 / 11))
        tail = <float>(2.0 / 3) + t * (<float>(2.0 / 5) + t * tail)
        terms[k] = s * (<float>0.5 * u * u + t * tail)
    for k in range(GROUP * LANES if far else 0):
        wide = dots[k]
        terms[k] = <float>(vector_log(max(1 + wide, 1e-9)) - wide + 0.5 * wide * wide)


cdef inline void group_dots(
    const_floats block, Py_ssize_t first, Py_ssize_t last, const_floats steps, floats out
) noexcept nogil:
    """R δ as [step, lane], for `steps` [component, step]. The sums stay in eight registers."""
    cdef Register sums[GROUP][2]
    cdef const Register* column
    cdef Py_ssize_t j, d, k, pair, parts = LANES // REGISTER
    for pair in range(parts // 2):
        for d in range(GROUP):
            for k in range(2):
                sums[d][k] = filled(0)
        for j in range(first, last):
            column = <const Register*>block + j * parts + 2 * pair
            for d in range(GROUP):
                for k in range(2):
                    sums[d][k] += column[k] * steps[j * GROUP + d]
        for d in range(GROUP):
            for k in range(2):
                (<Register*>out)[d * parts + 2 * pair + k] = sums[d][k]


cdef inline (Py_ssize_t, Py_ssize_t) scale_block(
    const Blocks* rows, Py_ssize_t index, const_floats factor, const_floats reach, floats out
) noexcept nogil:
    """R = factor W across a block, and the components in which steps within `reach` can matter."""
    cdef const_floats block = block_at(rows, index)
    cdef Py_ssize_t j, lane, first = rows.size, last = 0
    cdef int matters
    for j in range(rows.spans[2 * index], rows.spans[2 * index + 1]):
        matters = 0
        for lane in range(LANES):
            out[j * LANES + lane] = block[j * LANES + lane] * factor[lane]
            matters += fabsf(out[j * LANES + lane]) * reach[j] > NEGLIGIBLE
        if matters:
            first, last = min(first, j), j + 1
    return first, last


def remainders(
    blocks,
    const float[:, ::1] factors,
    const float[:, :, ::1] steps,
    const float[::1] reach,
    double[::1] by_step,
    float[:, ::1] by_row,
):
    """What u − u²/2 misses of ln(1 + u), for u = factor_i W_i · step.

    `steps` are [group, component, step], and none is longer than `reach`. Adds the sum over rows
    to `by_step` and, unless `by_row` is None, the sum of its size over steps to that.
    """
    cdef Blocks rows = view_blocks(blocks[0], blocks[1], blocks[2])
    cdef Py_ssize_t index, group, d, lane, first, last, count = GROUP * steps.shape[0]
    cdef float[:, ::1] running = np.zeros((count, WIDTH), np.float32)
    cdef float[::1] scaled = aligned([rows.size * LANES], np.float32)
    cdef float dots[GROUP * LANES]
    cdef float terms[GROUP * LANES]
    cdef float* sums
    cdef const float* own
    cdef bint ranking = by_row is not None
    with nogil:
        for index in range(rows.count):
            first, last = scale_block(&rows, index, &factors[index, 0], &reach[0], &scaled[0])
            for group in range(steps.shape[0] if first < last else 0):
                group_dots(&scaled[0], first, last, &steps[group, 0, 0], dots)
                remainder_terms(dots, terms)
                for d in range(GROUP):
                    own, sums = terms + d * LANES, &running[GROUP * group + d, 0]
                    for lane in range(WIDTH):
                        sums[lane] += own[lane] + own[lane + 16] + own[lane + 32] + own[lane + 48]
                    for lane in range(LANES if ranking else 0):
                        by_row[index, lane] += fabsf(own[lane])
            if index % (8 * FLUSH) == 8 * FLUSH - 1 or index == rows.count - 1:
                flush(&running[0, 0], count, &by_step[0], WIDTH)


def blur(const double[:, :, ::1] ln_w, const float[:, ::1] shares, double[:, ::1] out):
    """ln Σ_m share_m w_(m + stride j) for each row, from ln w_n at [row, n % stride, n // stride].

    This averages the weights over an uncertain gain, whose nodes are `stride` to a component.
    """
    cdef Py_ssize_t i, j, m, stride = ln_w.shape[1], width = ln_w.shape[2], size = out.shape[1]
    cdef double[::1] linear = np.empty(stride * width)
    cdef const double* row
    cdef double* total
    cdef double largest
    with nogil:
        for i in range(ln_w.shape[0]):
            row, total, largest = &ln_w[i, 0, 0], &out[i, 0], -INFINITY
            for j in range(width):
                largest = max(largest, row[j])
            for j in range(stride * width):
                linear[j] = vector_exp(max(row[j] - largest, -600.0))
            memset(total, 0, size * sizeof(double))
            for m in range(shares.shape[1]):
                if shares[i, m] > 0:
                    row = &linear[m % stride * width + m // stride]
                    for j in range(size):
                        total[j] += shares[i, m] * row[j]
            for j in range(size):
                total[j] = largest + vector_log(total[j])
