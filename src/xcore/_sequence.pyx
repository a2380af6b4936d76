"""The likelihood of each galaxy under a log-normal sequence with an AGN tail.

Positions are in nodes of the luminosity grid.
"""

from libc.math cimport fabsf

from xcore._vector cimport const_floats, vector_exp, vector_log

cdef enum:
    DRAWS = 32  # parameter sets taken at once; every inner loop runs across them
    MOST_BUMPS = 24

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


def ln_likelihoods(
    const float[:, ::1] sharp,
    const float[:, ::1] broad,
    const double[:, ::1] covariates,
    const float[:, ::1] profile,
    const float[:, ::1] odds,
    const double[:, ::1] trends,
    (double, int, double, double, double, double) layout,
    double[:, ::1] values,
):
    """Turn `values` [galaxy, draw] from the sequence's position into ln likelihoods.

    `sharp` and `broad` [galaxy, node] are the likelihoods of a narrow component and of a tail bump
    at each node, and `profile` [distance, draw] is the peak's shape. With x and y the first two
    `covariates`, t_n = trends[2n] x + trends[2n + 1] y, and `layout` (first, spacing, start,
    width, reach, cost), bump k lies at first + k spacing + t₂, with odds of odds[k] exp(t₀ + k t₁).
    A smooth step, rising over `width` from `start` above the sequence, is the part of it that
    stands out. The rest joins the peak, and raises it by (Δ + reach)² / 4 reach for a bump Δ above
    the sequence; `cost` times that hidden share is taken off the result.
    The third covariate is added to the likelihood.
    """
    cdef Py_ssize_t i, d, k, t, node, low, high, clear
    cdef Py_ssize_t last = sharp.shape[1] - 1, bumps = odds.shape[0]
    cdef int spacing = layout[1]
    cdef float start = layout[2], per_node = 1 / layout[3], reach = layout[4]
    cdef float peak[DRAWS]
    cdef float tail[DRAWS]
    cdef float factor[DRAWS]
    cdef float growth[DRAWS]
    cdef float total[DRAWS]
    cdef float here[DRAWS]
    cdef float summed[DRAWS]
    cdef float shares[MOST_BUMPS][DRAWS]
    cdef float bulk[DRAWS]
    cdef float lift[DRAWS]
    cdef float weight, step, above, share
    cdef double x, y
    if values.shape[1] != DRAWS or bumps > MOST_BUMPS:
        raise ValueError("too many bumps, or not one batch of draws")
    with nogil:
        for i in range(values.shape[0]):
            x, y = covariates[i, 0], covariates[i, 1]
            for d in range(DRAWS):
                peak[d] = within(values[i, d], last)
                tail[d] = within(layout[0] + trends[4, d] * x + trends[5, d] * y, last)
                factor[d] = vector_exp(min(trends[0, d] * x + trends[1, d] * y, 30.0))
                growth[d] = vector_exp(min(trends[2, d] * x + trends[3, d] * y, 3.0))
                total[d] = bulk[d] = 1
                summed[d] = lift[d] = 0
            for d in range(DRAWS):
                here[d] = within(peak[d] - tail[d] + layout[2] + layout[3], last)
            clear = min((nodes_reached(here)[1] + spacing - 2) // spacing, bumps)
            for k in range(clear):
                weight = k * spacing
                for d in range(DRAWS):
                    above = tail[d] - peak[d] + weight
                    step = within((above - start) * per_node, 1)
                    step *= step * (<float>3 - <float>2 * step)
                    share = odds[k, d] * factor[d]
                    shares[k][d] = share * step
                    total[d] += share
                    share -= shares[k][d]
                    bulk[d] += share
                    above = within(above + reach, 2 * reach)
                    lift[d] += share * above * above
                    factor[d] = within(factor[d] * growth[d], 1e15)
            for k in range(clear, bumps):  # these stand out wholly, in every draw
                for d in range(DRAWS):
                    shares[k][d] = odds[k, d] * factor[d]
                    total[d] += shares[k][d]
                    factor[d] = within(factor[d] * growth[d], 1e15)
            for d in range(DRAWS):
                peak[d] = within(peak[d] + lift[d] / (4 * reach * bulk[d]), last)
            low, high = nodes_reached(tail)
            for node in range(low, high):
                for d in range(DRAWS):
                    here[d] = 0
                for k in range(bumps):
                    weight = broad[i, min(max(node + k * spacing, 0), last)]
                    for d in range(DRAWS):
                        here[d] += shares[k][d] * weight
                for d in range(DRAWS):
                    summed[d] += spline(tail[d] - <float>node) * here[d]
            low, high = nodes_reached(peak)
            for node in range(low, high):
                weight = sharp[i, min(max(node, 0), last)]
                for d in range(DRAWS):
                    here[d] = profile[0, d] * weight
                for t in range(1, profile.shape[0]):
                    weight = sharp[i, min(node + t, last)] + sharp[i, max(node - t, 0)]
                    for d in range(DRAWS):
                        here[d] += profile[t, d] * weight
                for d in range(DRAWS):
                    summed[d] += spline(peak[d] - <float>node) * here[d] * bulk[d]
            weight = covariates[i, 2]
            for d in range(DRAWS):
                values[i, d] = vector_log(summed[d] / total[d] + weight)
                values[i, d] -= layout[5] * (bulk[d] - 1) / total[d]
