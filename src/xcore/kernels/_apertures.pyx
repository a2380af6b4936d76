"""Sums over the whole pixels whose centres lie inside circles. Pixel centres are integers."""

from libc.math cimport M_PI, ceil, cos, floor, pow, sin, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from xcore.kernels.inline.vector cimport const_doubles, doubles, vector_exp, vector_log

import numpy as np

cdef enum:
    BATCH = 256  # pixels gathered before the PSF is evaluated on all of them at once
    MASKED = 1  # the status bit that apertures heed; annuli heed every bit
    RUN = 8  # pixels of a row that are gathered at once, whether or not all are wanted
    BAND = 16  # image rows whose running sums are held at a time

cdef struct Span:
    Py_ssize_t start, stop

cdef struct Batch:
    int size
    double dx[BATCH + RUN]
    double dy[BATCH + RUN]
    double weight[BATCH + RUN]
    int32_t column[BATCH + RUN]
    int32_t row[BATCH + RUN]

cdef struct Layers:
    const int32_t* counts
    const float* exposure
    const float* background
    const uint8_t* status
    Py_ssize_t height, width

cdef struct Sums:
    double counts, background, time, enclosed, weighted_time, pixels, outside, masked, unexposed

cdef struct Running:
    int64_t counts
    double time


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


cdef inline void gather(Batch* batch, int first, int row, double x, double dy) noexcept nogil:
    """Put a run of pixels after those that the batch holds."""
    cdef int k, size = batch.size
    for k in range(RUN):
        batch.column[size + k], batch.row[size + k] = first + k, row
        batch.dx[size + k], batch.dy[size + k] = first + k - x, dy


cdef void weigh(Batch* batch, double core, double slope) noexcept nogil:
    """Integrate the PSF over each of the gathered pixels."""
    # Steps of half a core radius keep the integral within 0.1 %.
    cdef int parts = <int>ceil(2.0 / core)
    cdef double step = 1.0 / parts
    cdef double norm = (slope - 1.0) * step * step / (M_PI * core * core)
    cdef int i, j, k
    for k in range(batch.size):
        batch.weight[k] = 0
    for j in range(parts):
        for i in range(parts):
            add_profile(
                batch.size, batch.dx, batch.dy, (i + 0.5) * step - 0.5, (j + 0.5) * step - 0.5,
                core, slope, step, batch.weight
            )
    for k in range(batch.size):
        batch.weight[k] *= norm


cdef inline void add_pixels(
    const Batch* batch, Layers maps, Py_ssize_t across, Py_ssize_t up, Sums* sums
) noexcept nogil:
    """Add the gathered pixels, once they are moved ``across`` and ``up``."""
    cdef int64_t photons = 0
    cdef double expected = 0, time = 0, enclosed = 0, weighted = 0
    cdef Py_ssize_t i, j, at
    cdef int k, outside = 0, masked = 0, unexposed = 0
    for k in range(batch.size):
        i, j = batch.column[k] + across, batch.row[k] + up
        at = j * maps.width + i
        if <size_t>i >= <size_t>maps.width or <size_t>j >= <size_t>maps.height:
            outside += 1
        elif maps.status[at] & MASKED:
            masked += 1
        elif maps.exposure[at] <= 0:
            unexposed += 1
        else:
            photons += maps.counts[at]
            time += maps.exposure[at]
            enclosed += batch.weight[k]
            weighted += batch.weight[k] * maps.exposure[at]
            if maps.background != NULL:
                expected += maps.background[at]
    sums.counts += photons
    sums.background += expected
    sums.time += time
    sums.enclosed += enclosed
    sums.weighted_time += weighted
    sums.pixels += batch.size
    sums.outside += outside
    sums.masked += masked
    sums.unexposed += unexposed


cdef void flush(
    Batch* batch, Layers maps, double core, double slope, Py_ssize_t copies, const int32_t* shifts,
    Sums* sums
) noexcept nogil:
    """Add the gathered pixels to each copy of their aperture, and empty the batch."""
    cdef Py_ssize_t copy
    weigh(batch, core, slope)
    for copy in range(copies):
        add_pixels(batch, maps, shifts[2 * copy], shifts[2 * copy + 1], &sums[copy])
    batch.size = 0


def circles(
    const int32_t[:, ::1] counts, const float[:, ::1] exposure, const float[:, ::1] background,
    const uint8_t[:, ::1] status, const double[::1] x, const double[::1] y,
    const double[::1] radius, const double[::1] core, double slope, const int32_t[:, :, ::1] shifts
):
    """Sums as [aperture, copy, sum], in the order of ``xcore.imaging.apertures.CircleSums``.

    The copies are moved by ``shifts`` along x and y, so they share the PSF's weights.
    """
    result = np.zeros((x.shape[0], shifts.shape[1], sizeof(Sums) // sizeof(double)))
    cdef double[:, :, ::1] out = result
    cdef Layers maps = Layers(
        &counts[0, 0], &exposure[0, 0], NULL, &status[0, 0], counts.shape[0], counts.shape[1]
    )
    cdef Py_ssize_t n, i, j, copies = shifts.shape[1]
    cdef double dy
    cdef Span rows, columns
    cdef Batch batch
    cdef Sums* sums
    if background is not None:
        maps.background = &background[0, 0]
    batch.size = 0
    with nogil:
        for n in range(x.shape[0]):
            sums = <Sums*>&out[n, 0, 0]
            rows = chord(y[n], radius[n] * radius[n])
            for j in range(rows.start, rows.stop):
                dy = j - y[n]
                columns = chord(x[n], radius[n] * radius[n] - dy * dy)
                i = columns.start
                while i < columns.stop:
                    gather(&batch, i, j, x[n], dy)
                    batch.size += min(columns.stop - i, RUN)
                    i += RUN
                    if batch.size >= BATCH:
                        flush(&batch, maps, core[n], slope, copies, &shifts[n, 0, 0], sums)
            flush(&batch, maps, core[n], slope, copies, &shifts[n, 0, 0], sums)
    return result


cdef inline void accumulate(
    Span columns, const int32_t* counts, const float* exposure, const uint8_t* status,
    Running* running
) noexcept nogil:
    """Along a row, the sums over the clean pixels that come before each."""
    cdef Running total = Running(0, 0.0)
    cdef Py_ssize_t i
    for i in range(columns.start, columns.stop):
        running[i] = total
        if status[i] == 0 and exposure[i] > 0:
            total.counts += counts[i]
            total.time += exposure[i]
    running[columns.stop] = total


cdef inline void chords(
    double x, double dy, double radius, double width, int32_t* start, int32_t* stop
) noexcept nogil:
    """The clipped `chord` in each row of a band, of which the first is ``dy`` from the centre."""
    cdef double half, first
    cdef int k
    for k in range(BAND):
        half = sqrt(max(radius * radius - (dy + k) * (dy + k), 0.0))
        first = floor(x - half) + 1
        start[k] = <int32_t>min(max(first, 0.0), width)
        stop[k] = <int32_t>min(max(max(ceil(x + half), first), 0.0), width)


cdef inline void add_ring(
    const Running* running, Py_ssize_t width, Span rows, double x, double dy, double inner,
    double outer, double* sums
) noexcept nogil:
    """Add the part of an annulus that lies in these ``rows`` of a band."""
    cdef int32_t edge[4][BAND]
    cdef int64_t photons = 0
    cdef double time = 0
    cdef const Running* row
    cdef Py_ssize_t k
    chords(x, dy, outer, width, edge[0], edge[3])
    chords(x, dy, inner, width, edge[1], edge[2])
    for k in range(rows.start, rows.stop):
        row = running + k * (width + 1)
        photons += row[edge[1][k]].counts - row[edge[0][k]].counts
        photons += row[edge[3][k]].counts - row[edge[2][k]].counts
        time += (
            (row[edge[1][k]].time - row[edge[0][k]].time)
            + (row[edge[3][k]].time - row[edge[2][k]].time)
        )
    sums[0] += photons
    sums[1] += time


def annuli(
    const int32_t[:, ::1] counts, const float[:, ::1] exposure, const uint8_t[:, ::1] status,
    const double[::1] x, const double[::1] y, const double[::1] inner, const double[::1] outer
):
    """Two columns: the counts and the summed exposure of each annulus's clean pixels.

    They are differences of running sums, so an annulus costs as much as it has rows.
    """
    result = np.zeros((x.shape[0], 2))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t n, j, band, first, height = counts.shape[0], width = counts.shape[1]
    cdef double[::1] space = np.empty(2 * BAND * (width + 1))
    cdef Running* running = <Running*>&space[0]
    cdef Py_ssize_t[::1] active = np.empty(x.shape[0], np.intp)
    cdef Py_ssize_t index, size
    cdef Span columns, own, rows = Span(height, 0)
    with nogil:
        for n in range(x.shape[0]):
            own = clipped(chord(y[n], outer[n] * outer[n]), height)
            rows = Span(min(rows.start, own.start), max(rows.stop, own.stop))
        for band in range(rows.start // BAND, (rows.stop + BAND - 1) // BAND):
            first, size, columns = band * BAND, 0, Span(width, 0)
            for n in range(x.shape[0]):
                active[size] = n
                size += (y[n] + outer[n] > first) & (y[n] - outer[n] < first + BAND - 1)
            for index in range(size):
                n = active[index]
                columns.start = min(columns.start, <Py_ssize_t>(x[n] - outer[n]) - 1)
                columns.stop = max(columns.stop, <Py_ssize_t>(x[n] + outer[n]) + 2)
            columns = clipped(columns, width)
            for j in range(first, min(first + BAND, height)):
                accumulate(
                    columns, &counts[j, 0], &exposure[j, 0], &status[j, 0],
                    running + (j - first) * (width + 1)
                )
            for index in range(size):
                n = active[index]
                own = clipped(chord(y[n] - first, outer[n] * outer[n]), min(BAND, height - first))
                add_ring(running, width, own, x[n], first - y[n], inner[n], outer[n], &out[n, 0])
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
    const double[::1] peak, const uint64_t[::1] seeds, const double[::1] most, double slope
):
    """How many photons a source at each site needs, at exposure ``peak``, to be detected.

    Photons are drawn from the PSF one by one, and kept with probability exposure / ``peak``,
    until an aperture centred within ``radius``, which is more than its own, has gained its
    ``deficit``, or until there are the ``most`` that matter.
    """
    result = np.empty(x.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t side = int(2 * np.max(radius)) + 2
    cdef int32_t[:, ::1] gained = np.empty((side, side), np.int32)
    cdef Py_ssize_t n, i, j, row, drawn
    cdef double distance, angle
    cdef bint found
    cdef uint64_t seed
    cdef Span rows, columns
    with nogil:
        for n in range(x.shape[0]):
            rows = clipped(chord(y[n], radius[n] * radius[n]), reach.shape[0])
            gained[:rows.stop - rows.start, :] = 0
            found = False
            drawn = 0
            seed = seeds[n]
            while not found and drawn < most[n]:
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
