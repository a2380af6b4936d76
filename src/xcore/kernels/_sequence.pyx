"""The likelihood of each galaxy under a log-normal sequence with an AGN tail.

Positions are in nodes of the luminosity grid.
"""

from libc.math cimport fabsf, sqrtf

from xcore.kernels.inline.vector cimport (
    REGISTER, Register, const_floats, filled, floats, single_exp, vector_log,
)

cdef enum:
    DRAWS = 32  # parameter sets taken at once; every inner loop runs across them
    MOST_BUMPS = 24
    MOST_TERMS = 64  # nodes from a peak's centre to its edge

BATCH = DRAWS


cdef inline float within(float value, float last) noexcept nogil:
    """The value held between 0 and `last`; 0 for NaN."""
    cdef float zero = 0
    value = value if value > zero else zero
    return value if value < last else last


cdef inline float spline(float distance) noexcept nogil:
    """The quadratic B-spline, which shares a point among three nodes with variance ¼."""
    cdef float outer = within(<float>1.5 - fabsf(distance), 2)
    cdef float inner = within(<float>0.5 - fabsf(distance), 2)
    return <float>0.5 * outer * outer - <float>1.5 * inner * inner


cdef inline (Py_ssize_t, Py_ssize_t) nodes_reached(const_floats position) noexcept nogil:
    """The range of nodes that the splines of a batch of positions, none negative, touch."""
    cdef int low = <int>(position[0] + <float>0.5), high = low, d
    for d in range(DRAWS):
        low = min(low, <int>(position[d] + <float>0.5))
        high = max(high, <int>(position[d] + <float>0.5))
    return low - 1, high + 2


cdef inline void add_two_nodes(
    const_floats rows, const_floats weights, Py_ssize_t stride, Py_ssize_t count,
    const_floats position, float node, floats summed,
) noexcept nogil:
    """Add the sum of `rows` [row, draw] times `weights`, at a node and the next, by their splines.

    Row r has the weights at r × `stride` and the one after.
    """
    cdef Register sums[2][8]
    cdef float here[2][DRAWS]
    cdef Py_ssize_t row, k, n, d, parts = DRAWS // REGISTER
    for n in range(2):
        for k in range(parts):
            sums[n][k] = filled(0)
    for row in range(count):
        for n in range(2):
            for k in range(parts):
                sums[n][k] += (<const Register*>rows)[row * parts + k] * weights[row * stride + n]
    for n in range(2):
        for k in range(parts):
            (<Register*>here[n])[k] = sums[n][k]
    for d in range(DRAWS):
        summed[d] += spline(position[d] - node) * here[0][d] + (
            spline(position[d] - node - <float>1) * here[1][d]
        )


cdef inline const float* window(
    const_floats row, Py_ssize_t last, Py_ssize_t start, Py_ssize_t count, floats scratch
) noexcept nogil:
    """`count` values from `start` of a row, whose first and `last` go on beyond its ends."""
    cdef Py_ssize_t k
    if 0 <= start and start + count <= last + 1:
        return row + start
    for k in range(count):
        scratch[k] = row[min(max(start + k, 0), last)]
    return scratch


cdef struct Layout:
    # Bump k lies at `first` + k × `spacing`. A smooth step, rising over `width` from `start` above
    # the sequence, is the part of it that stands out. Its host's light moves a share
    # (1 − Δ / reach)³ of a bump that is Δ above the sequence up to the next one.
    double origin, per_dex  # from log L_X to nodes
    double first
    int spacing
    double start, width, reach
    float last  # node


cdef struct Parts:
    # One galaxy's population in each draw. Odds are against the peak.
    float peak[DRAWS]
    float tail[DRAWS]  # where the first bump lies
    float shares[MOST_BUMPS + 1][DRAWS]  # the odds of each bump
    Py_ssize_t first  # bump that stands out in any draw; the shares before it are not set
    float total[DRAWS]
    float near[DRAWS]  # the odds that were moved: those of AGN about as bright as their hosts


cdef inline void divide(
    const Layout* layout, const double* sequence, float x, float y, const_floats odds,
    Py_ssize_t bumps, const_floats trends, Parts* parts,
) noexcept nogil:
    """Share a galaxy among the peak and the bumps, given `odds` [bump, draw].

    With `trends` [6, draw] and t_n = trends[2n] x + trends[2n + 1] y, the bumps move by t₂, and
    bump k has odds of odds[k] exp(t₀ + k t₁).
    """
    cdef float start = layout.start, per_width = 1 / layout.width, per_reach = 1 / layout.reach
    cdef float last = layout.last, offset, step, above, share, moved
    cdef float factor[DRAWS]
    cdef float growth[DRAWS]
    cdef float raised[DRAWS]
    cdef float gap[DRAWS]
    cdef Py_ssize_t d, k, lowest, highest, far
    for d in range(DRAWS):
        parts.peak[d] = within((sequence[d] - layout.origin) * layout.per_dex, last)
        parts.tail[d] = within(
            <float>layout.first + trends[4 * DRAWS + d] * x + trends[5 * DRAWS + d] * y, last
        )
        gap[d] = parts.peak[d] - parts.tail[d] + last
    # Only the bumps from the step's start to the host's reach need all the arithmetic.
    lowest, highest = nodes_reached(gap)
    parts.first = <Py_ssize_t>within((lowest - last + start) / layout.spacing + 1, bumps)
    far = <Py_ssize_t>within((highest - last + layout.reach) / layout.spacing + 1.5, bumps)
    offset = parts.first
    for d in range(DRAWS):
        step = min(trends[2 * DRAWS + d] * x + trends[3 * DRAWS + d] * y, <float>3)
        share = min(trends[d] * x + trends[DRAWS + d] * y, <float>30)
        factor[d] = single_exp(min(share + offset * step, <float>34.5))
        growth[d] = single_exp(step)
        parts.total[d] = 1
        raised[d] = parts.near[d] = 0
    for k in range(parts.first, far):
        offset = k * layout.spacing
        for d in range(DRAWS):
            above = parts.tail[d] - parts.peak[d] + offset
            step = within((above - start) * per_width, 1)
            share = odds[k * DRAWS + d] * factor[d] * step * step * (<float>3 - <float>2 * step)
            moved = within(<float>1 - above * per_reach, 1)
            moved = share * moved * moved * moved
            parts.shares[k][d] = share - moved + raised[d]
            parts.total[d] += parts.shares[k][d]
            parts.near[d] += moved
            raised[d] = moved
            factor[d] = within(factor[d] * growth[d], 1e15)
    for k in range(far, bumps):
        for d in range(DRAWS):
            share = odds[k * DRAWS + d] * factor[d]
            parts.shares[k][d] = share
            parts.total[d] += share
            factor[d] = within(factor[d] * growth[d], 1e15)


cdef inline Py_ssize_t shape_peak(const_floats variance, floats profile) noexcept nogil:
    """Normals of these variances as `profile` [distance, draw], and how many distances they span.

    What the profile sums to over both sides is left in the row after those.
    """
    cdef float ratio[DRAWS]
    cdef float square[DRAWS]
    cdef float width[DRAWS]
    cdef float total[DRAWS]
    cdef float value
    cdef Py_ssize_t d, t, terms
    for d in range(DRAWS):
        value = <float>0.05 + within(variance[d] - <float>0.05, 1e4)
        width[d] = within(<float>4.5 * sqrtf(value), MOST_TERMS - 4)
        ratio[d] = single_exp(<float>-0.5 / value)
        square[d] = ratio[d] * ratio[d]
        profile[d] = total[d] = 1
    terms = nodes_reached(width)[1]
    for t in range(1, terms):
        for d in range(DRAWS):
            # The floors keep every product a normal number.
            value = profile[(t - 1) * DRAWS + d] * ratio[d]
            profile[t * DRAWS + d] = value if value > <float>1e-12 else <float>1e-12
            total[d] += <float>2 * value
            value = ratio[d] * square[d]
            ratio[d] = value if value > <float>1e-12 else <float>1e-12
    for d in range(DRAWS):
        profile[terms * DRAWS + d] = total[d]
    return terms


cdef check_shapes(const float[:, ::1] odds, const double[:, ::1] sequence):
    if sequence.shape[1] != DRAWS or odds.shape[0] > MOST_BUMPS:
        raise ValueError("too many bumps, or not one batch of draws")


def population(
    const double[:, ::1] covariates,
    const float[:, ::1] odds,
    const float[:, ::1] trends,
    Layout layout,
    const double[:, ::1] sequence,
    double[:, ::1] shares,
    double[:, ::1] positions,
):
    """Of the first draw: the probability and position [galaxy, part] of the peak and each bump."""
    cdef Py_ssize_t i, k, bumps = odds.shape[0]
    cdef Parts parts
    check_shapes(odds, sequence)
    with nogil:
        for i in range(sequence.shape[0]):
            divide(
                &layout, &sequence[i, 0], covariates[i, 0], covariates[i, 1], &odds[0, 0], bumps,
                &trends[0, 0], &parts,
            )
            shares[i, 0], positions[i, 0] = 1 / parts.total[0], parts.peak[0]
            for k in range(bumps):
                shares[i, k + 1] = parts.shares[k][0] / parts.total[0] if k >= parts.first else 0
                positions[i, k + 1] = parts.tail[0] + k * layout.spacing


def ln_likelihoods(
    const double[:, ::1] covariates,
    const float[:, ::1] odds,
    const float[:, ::1] trends,
    Layout layout,
    double[:, ::1] values,
    const float[:, ::1] sharp,
    const float[:, ::1] broad,
    const float[:, ::1] variances,
    float cost,
):
    """Turn `values` [galaxy, draw] from the sequence's log L_X into ln likelihoods.

    `sharp` and `broad` [galaxy, node] are the likelihoods of a narrow component and of a tail bump
    at each node. `variances` [galaxy, draw] are the peak's, and one row serves all the galaxies.
    The first two `covariates` are x and y of `divide`, and the third is added to the likelihood.
    `cost` times the odds of an AGN near the sequence is taken off the result.
    """
    cdef Py_ssize_t i, d, t, node, low, high, left, gap = layout.spacing, terms = 0
    cdef Py_ssize_t last = sharp.shape[1] - 1, bumps = odds.shape[0]
    cdef Parts parts
    cdef const float* row
    cdef float summed[DRAWS]
    cdef float weights[2 * MOST_TERMS]
    cdef float scratch[4 * MOST_TERMS]
    cdef float profile[MOST_TERMS][DRAWS]
    cdef float weight
    check_shapes(odds, values)
    if variances.shape[1] != DRAWS or not 2 <= gap <= 8:
        raise ValueError("the variances are not of one batch of draws, or the spacing is unfit")
    with nogil:
        for i in range(values.shape[0]):
            divide(
                &layout, &values[i, 0], covariates[i, 0], covariates[i, 1], &odds[0, 0], bumps,
                &trends[0, 0], &parts,
            )
            if i < variances.shape[0]:
                terms = shape_peak(&variances[i, 0], &profile[0][0])
            for d in range(DRAWS):
                summed[d] = 0
            low, high = nodes_reached(parts.peak)
            for node in range(low, high, 2):
                row = window(&sharp[i, 0], last, node - terms, 2 * terms + 1, scratch) + terms
                weights[0], weights[1] = row[0], row[1]
                for t in range(1, terms):
                    weights[2 * t], weights[2 * t + 1] = row[t] + row[-t], row[t + 1] + row[1 - t]
                add_two_nodes(&profile[0][0], weights, 2, terms, parts.peak, node, summed)
            for d in range(DRAWS):
                summed[d] /= profile[terms][d]
            low, high = nodes_reached(parts.tail)
            left = bumps - parts.first
            for node in range(low, high, 2):
                row = window(&broad[i, 0], last, node + parts.first * gap, left * gap, scratch)
                add_two_nodes(parts.shares[parts.first], row, gap, left, parts.tail, node, summed)
            weight = covariates[i, 2]
            for d in range(DRAWS):
                values[i, d] = vector_log(summed[d] / parts.total[d] + weight)
                values[i, d] -= cost * parts.near[d]
