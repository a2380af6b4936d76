"""Sums over the whole pixels whose centres lie inside circles. Pixel centres are integers."""

from libc.math cimport M_PI, ceil, cos, floor, pow, sin, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from xcore.kernels.inline.vector cimport (
    const_doubles, const_floats, doubles, floats, vector_exp, vector_log,
)

import numpy as np

cdef enum:
    BATCH = 256  # pixels gathered before the PSF is evaluated on all of them at once
    MASKED = 1  # the status bit that apertures heed; annuli heed every bit

cdef struct Span:
    Py_ssize_t start, stop

cdef struct Batch:
    int size
    double enclosed, exposure
    double dx[BATCH]
    double dy[BATCH]
    double time[BATCH]


cdef inline Span chord(double centre, double half_squared) noexcept nogil:
    """The integers i with (i − centre)² < half_squared."""
    cdef Span span
    cdef double half = sqrt(half_squared) if half_squared > 0 else 0.0
    span.start = <Py_ssize_t>floor(centre - half) + 1
    span.stop = max(<Py_ssize_t>ceil(centre + half), span.start)
    return span


cdef inline Span clipped(Span span, Py_ssize_t size) noexcept nogil:
    span.start = min(max(span.start, 0), size)
    span.stop = min(max(span.stop, 0), size)
    return span


cdef inline void add_profile(
    int size, const_doubles dx, const_doubles dy, double sx, double sy, double core, double slope,
    double step, doubles weight
) noexcept nogil:
    """Add (1 + r²/core²)^−slope, averaged to second order over a square of side ``step``."""
    cdef double inverse = 1.0 / (core * core)
    cdef double curvature = slope * step * step * inverse / 6.0
    cdef double u, w, value
    cdef int k
    for k in range(size):
        u = ((dx[k] + sx) * (dx[k] + sx) + (dy[k] + sy) * (dy[k] + sy)) * inverse
        w = 1.0 / (1.0 + u)
        value = w * w if slope == 2.0 else vector_exp(slope * vector_log(w))
        weight[k] += value * (1.0 + curvature * (slope * u - 1.0) * w * w)


cdef void flush(Batch* batch, double core, double slope) noexcept nogil:
    """Integrate the PSF over the gathered pixels, and empty the batch."""
    # Steps of half a core radius keep the integral within 0.1 %.
    cdef int parts = <int>ceil(2.0 / core)
    cdef double step = 1.0 / parts
    cdef double norm = (slope - 1.0) * step * step / (M_PI * core * core)
    cdef double enclosed = 0, exposure = 0
    cdef double weight[BATCH]
    cdef int i, j, k
    for k in range(batch.size):
        weight[k] = 0
    for j in range(parts):
        for i in range(parts):
            add_profile(
                batch.size, batch.dx, batch.dy, (i + 0.5) * step - 0.5, (j + 0.5) * step - 0.5,
                core, slope, step, weight
            )
    for k in range(batch.size):
        enclosed += weight[k]
        exposure += weight[k] * batch.time[k]
    batch.enclosed += norm * enclosed
    batch.exposure += norm * exposure
    batch.size = 0


def circles(
    const int32_t[:, ::1] counts, const float[:, ::1] exposure, const float[:, ::1] background,
    const uint8_t[:, ::1] status, const double[::1] x, const double[::1] y,
    const double[::1] radius, const double[::1] core, double slope
):
    """Rows of sums in the order of ``xcore.imaging.apertures.CircleSums``."""
    result = np.empty((9, x.shape[0]))
    cdef double[:, ::1] out = result
    cdef bint has_background = background is not None
    cdef Py_ssize_t n, i, j, total, inside, masked, unexposed
    cdef int64_t photons
    cdef double expected, time, dy
    cdef Span rows, columns
    cdef Batch batch
    with nogil:
        for n in range(x.shape[0]):
            total = inside = masked = unexposed = photons = batch.size = 0
            expected = time = batch.enclosed = batch.exposure = 0
            rows = chord(y[n], radius[n] * radius[n])
            for j in range(rows.start, rows.stop):
                dy = j - y[n]
                columns = chord(x[n], radius[n] * radius[n] - dy * dy)
                total += columns.stop - columns.start
                if j < 0 or j >= counts.shape[0]:
                    continue
                columns = clipped(columns, counts.shape[1])
                inside += columns.stop - columns.start
                for i in range(columns.start, columns.stop):
                    if status[j, i] & MASKED:
                        masked += 1
                    elif exposure[j, i] <= 0:
                        unexposed += 1
                    else:
                        photons += counts[j, i]
                        time += exposure[j, i]
                        if has_background:
                            expected += background[j, i]
                        batch.dx[batch.size] = i - x[n]
                        batch.dy[batch.size] = dy
                        batch.time[batch.size] = exposure[j, i]
                        batch.size += 1
                        if batch.size == BATCH:
                            flush(&batch, core[n], slope)
            flush(&batch, core[n], slope)
            out[0, n] = photons
            out[1, n] = expected
            out[2, n] = time
            out[3, n] = batch.enclosed
            out[4, n] = batch.exposure / batch.enclosed if batch.enclosed > 0 else 0.0
            out[5, n] = total
            out[6, n] = total - inside
            out[7, n] = masked
            out[8, n] = unexposed
    return result


cdef inline int64_t add_clean(
    Py_ssize_t size, const int32_t* counts, const_floats exposure, const uint8_t* status,
    floats time
) noexcept nogil:
    """The counts in a run's clean pixels. Exposure is summed by column, which vectorises."""
    cdef int64_t photons = 0
    cdef Py_ssize_t k
    cdef bint clean
    for k in range(size):
        clean = (status[k] == 0) & (exposure[k] > 0)
        photons += counts[k] * clean
        time[k] += exposure[k] * clean
    return photons


def annuli(
    const int32_t[:, ::1] counts, const float[:, ::1] exposure, const uint8_t[:, ::1] status,
    const double[::1] x, const double[::1] y, const double[::1] inner, const double[::1] outer
):
    """Two rows: the counts and the summed exposure of each annulus's clean pixels."""
    result = np.empty((2, x.shape[0]))
    cdef double[:, ::1] out = result
    cdef float[::1] time = np.zeros(counts.shape[1], np.float32)
    cdef Py_ssize_t n, i, j, side, start, stop, width = counts.shape[1]
    cdef int64_t photons
    cdef double dy, total
    cdef Span rows, ring, hole
    with nogil:
        for n in range(x.shape[0]):
            photons = 0
            rows = clipped(chord(y[n], outer[n] * outer[n]), counts.shape[0])
            for j in range(rows.start, rows.stop):
                dy = j - y[n]
                ring = clipped(chord(x[n], outer[n] * outer[n] - dy * dy), width)
                hole = clipped(chord(x[n], inner[n] * inner[n] - dy * dy), width)
                for side in range(2):
                    start = hole.stop if side else ring.start
                    stop = ring.stop if side else min(hole.start, ring.stop)
                    if start < stop:
                        photons += add_clean(
                            stop - start, &counts[j, start], &exposure[j, start],
                            &status[j, start], &time[start]
                        )
            total = 0
            ring = clipped(chord(x[n], outer[n] * outer[n]), width)
            for i in range(ring.start, ring.stop):
                total += time[i]
                time[i] = 0
            out[0, n] = photons
            out[1, n] = total
    return result


def paint(
    uint8_t[:, ::1] status, const double[::1] x, const double[::1] y, const double[::1] radius,
    uint8_t bit
):
    """Set ``bit`` in every pixel of the circles."""
    cdef Py_ssize_t n, i, j
    cdef Span rows, columns
    with nogil:
        for n in range(x.shape[0]):
            rows = clipped(chord(y[n], radius[n] * radius[n]), status.shape[0])
            for j in range(rows.start, rows.stop):
                columns = clipped(
                    chord(x[n], radius[n] * radius[n] - (j - y[n]) * (j - y[n])), status.shape[1]
                )
                for i in range(columns.start, columns.stop):
                    status[j, i] |= bit


cdef inline void add_difference(
    Py_ssize_t size, const_doubles right, const_doubles left, doubles total
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(size):
        total[k] += right[k] - left[k]


def discs(const double[:, ::1] running, const int32_t[:, ::1] reach, Py_ssize_t margin):
    """Around every pixel, the sum over the pixels at a squared distance of ``reach`` or less.

    ``running`` is the map, padded by ``margin`` > √reach on all sides and summed along its rows.
    """
    result = np.zeros((reach.shape[0], reach.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t j, dy, start, stop, half, height
    with nogil:
        for j in range(reach.shape[0]):
            start = 0
            while start < reach.shape[1]:
                stop = start + 1
                while stop < reach.shape[1] and reach[j, stop] == reach[j, start]:
                    stop += 1
                height = <Py_ssize_t>sqrt(reach[j, start])
                for dy in range(-height, height + 1):
                    half = <Py_ssize_t>sqrt(reach[j, start] - dy * dy)
                    add_difference(
                        stop - start, &running[margin + j + dy, margin + start + half],
                        &running[margin + j + dy, margin + start - half - 1], &out[j, start]
                    )
                start = stop
    return result


cdef inline double uniform(uint64_t* state) noexcept nogil:
    """The next SplitMix64 number, in (0, 1)."""
    state[0] += <uint64_t>0x9e3779b97f4a7c15
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * <uint64_t>0xbf58476d1ce4e5b9
    z = (z ^ (z >> 27)) * <uint64_t>0x94d049bb133111eb
    return (((z ^ (z >> 31)) >> 12) + 0.5) / 4503599627370496.0


cdef inline bint count_photon(
    int size, int dx, int dy, const int32_t* reach, const int32_t* deficit, int32_t* gained
) noexcept nogil:
    """Add a photon to a row of apertures; true if one that holds it has made up its deficit."""
    cdef int k, hit, found = 0
    for k in range(size):
        hit = (dx + k) * (dx + k) + dy * dy <= reach[k]
        gained[k] += hit
        found |= hit & (gained[k] >= deficit[k])
    return found


def photons_to_detect(
    const int32_t[:, ::1] deficit, const int32_t[:, ::1] reach, const float[:, ::1] exposure,
    const double[::1] x, const double[::1] y, const double[::1] radius, const double[::1] core,
    const double[::1] peak, double slope, uint64_t seed
):
    """How many photons a source at each site needs, at exposure ``peak``, to be detected.

    Photons are drawn from the PSF one by one, and kept with probability exposure / ``peak``,
    until an aperture centred within ``radius``, which is more than its own, has gained its
    ``deficit``.
    """
    result = np.empty(x.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t side = int(2 * np.max(radius)) + 2
    cdef int32_t[:, ::1] gained = np.empty((side, side), np.int32)
    cdef Py_ssize_t n, i, j, row, drawn
    cdef double distance, angle
    cdef bint found
    cdef Span rows, columns
    with nogil:
        for n in range(x.shape[0]):
            rows = clipped(chord(y[n], radius[n] * radius[n]), reach.shape[0])
            gained[:rows.stop - rows.start, :] = 0
            found = False
            drawn = 0
            # A site that ten million photons do not reveal is blind.
            while not found and drawn < 10_000_000:
                drawn += 1
                distance = core[n] * sqrt(pow(uniform(&seed), 1.0 / (1.0 - slope)) - 1.0)
                if distance > 2.0 * radius[n] + 1.0:  # in none of the apertures
                    continue
                angle = 2.0 * M_PI * uniform(&seed)
                i = <Py_ssize_t>floor(x[n] + distance * cos(angle) + 0.5)
                j = <Py_ssize_t>floor(y[n] + distance * sin(angle) + 0.5)
                if not (0 <= i < reach.shape[1] and 0 <= j < reach.shape[0]):
                    continue
                if uniform(&seed) * peak[n] >= exposure[j, i]:
                    continue
                for row in range(rows.start, rows.stop):
                    columns = clipped(
                        chord(x[n], radius[n] * radius[n] - (row - y[n]) * (row - y[n])),
                        reach.shape[1]
                    )
                    if columns.start < columns.stop:
                        found |= count_photon(
                            columns.stop - columns.start, columns.start - i, row - j,
                            &reach[row, columns.start], &deficit[row, columns.start],
                            &gained[row - rows.start, 0]
                        )
            out[n] = drawn
    return result
