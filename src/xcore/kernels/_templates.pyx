"""From the matrix products of a χ² fit to weighted means and posterior draws."""

cimport cython
from libc.math cimport fabsf, sqrtf
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from xcore.kernels.inline.vector cimport const_doubles, const_floats, floats

import numpy as np

ctypedef fused real:
    float
    double

cdef enum:
    BLOCK = 64  # templates that are skipped or weighed together
    THIN = 8  # one draw in this many goes into the mean fluxes
    MOST_KEPT = 128
    UNIT = 1 << 24  # the best template's weight as an integer; a block's sum fits in 32 bits
    NEGLIGIBLE = 50  # Δχ²; a million such templates weigh 1e-5 of the best one

#: The columns of `Weigher.summary`.
SUMMARY = ("chi2", "best", "best_scale", "best_agn", "mean_mass", "mean_sfr")


cdef inline void solve_one(
    Py_ssize_t count, const real* cross, const real* norm, real total,
    floats chi2, floats scale, floats variance,
) noexcept nogil:
    """The non-negative scale of each template."""
    cdef Py_ssize_t t
    cdef real inverse, overlap, left
    for t in range(count):
        inverse = <real>1 / norm[t]
        overlap = cross[t] if cross[t] > 0 else <real>0
        left = total - overlap * overlap * inverse
        chi2[t] = <float>(left if left > 0 else <real>0)
        scale[t] = <float>(overlap * inverse)
        variance[t] = <float>inverse


cdef inline void solve_two(
    Py_ssize_t count, const_doubles cross, const_doubles norm, const_doubles mixed,
    double agn_cross, double agn_norm, double total,
    floats chi2, floats scale, floats variance, floats agn,
) noexcept nogil:
    """The non-negative scales of each template and of one AGN template, fitted together."""
    cdef Py_ssize_t t
    cdef double agn_inverse = 1 / agn_norm
    cdef double free_norm, free_cross, inverse, host, nucleus, left
    cdef bint both
    for t in range(count):
        # With the AGN projected out. The small term keeps two parallel templates finite.
        free_norm = norm[t] * (1 + 1e-9) - mixed[t] * mixed[t] * agn_inverse
        free_cross = cross[t] - mixed[t] * agn_cross * agn_inverse
        free_cross = free_cross if free_cross > 0 else 0.0
        both = agn_cross * free_norm > free_cross * mixed[t]
        inverse = 1 / (free_norm if both else norm[t])
        host = (free_cross if both else cross[t]) * inverse
        host = host if host > 0 else 0.0
        nucleus = (agn_cross - host * mixed[t]) * agn_inverse
        nucleus = nucleus if nucleus > 0 else 0.0
        left = total - host * cross[t] - nucleus * agn_cross
        chi2[t] = <float>(left if left > 0 else 0.0)
        scale[t] = <float>host
        variance[t] = <float>inverse
        agn[t] = <float>nucleus


cdef inline int32_t bits_of(float x) noexcept nogil:
    cdef int32_t bits
    memcpy(&bits, &x, 4)
    return bits


cdef inline float float_of(int32_t bits) noexcept nogil:
    cdef float x
    memcpy(&x, &bits, 4)
    return x


cdef inline float block_minimum(const_floats chi2) noexcept nogil:
    """Non-negative floats sort as their bits do, and an integer minimum vectorises."""
    cdef int32_t bits, least = 0x7fffffff
    cdef Py_ssize_t t
    for t in range(BLOCK):
        bits = bits_of(chi2[t])
        least = bits if bits < least else least
    return float_of(least)


cdef inline float likelihood(float excess) noexcept nogil:
    """exp(−Δχ²/2) to 4e-6, or 0 where it is negligible. Single precision is faster."""
    # Chosen with a mask, since a branch here keeps the loop from vectorising.
    cdef int32_t keep = -<int32_t>(excess < <float>NEGLIGIBLE)
    cdef float x = float_of(bits_of(excess) & keep) * <float>-0.72134752
    cdef int32_t power = <int32_t>(x - <float>0.5)
    cdef float r = (x - <float>power) * <float>0.69314718
    cdef float series = <float>1 + r * (<float>1 + r * (<float>0.5 + r * (
        <float>(1.0 / 6) + r * (<float>(1.0 / 24) + r * <float>(1.0 / 120)))))
    return series * float_of(((power + 127) << 23) & keep)


cdef inline int32_t weigh_block(
    float least, const_floats chi2, const_floats scale, const_floats mass, const_floats ssfr,
    floats sums, int32_t* ticks,
) noexcept nogil:
    """Add exp(−χ²/2) × (1, mass, SFR) to the lanes of `sums`; keep the weights as integers."""
    cdef Py_ssize_t t
    cdef float weight, weighted_mass
    cdef int32_t tick, total = 0
    for t in range(BLOCK):
        weight = likelihood(chi2[t] - least)
        weighted_mass = weight * (scale[t] * mass[t])
        sums[t] += weight
        sums[BLOCK + t] += weighted_mass
        sums[2 * BLOCK + t] += weighted_mass * ssfr[t]
        tick = <int32_t>(weight * <float>UNIT)
        ticks[t] = tick
        total += tick
    return total


@cython.final
cdef class Weigher:
    """Collects the results for `rows` galaxies that share one set of templates.

    A fit's index is its template's, plus `stride` times its AGN template's.
    """

    cdef readonly object summary, mean_fluxes, mean_agn, draws
    cdef readonly Py_ssize_t stride
    cdef Py_ssize_t count, blocks, row
    cdef const float[:, ::1] fluxes
    cdef const float[::1] deviates
    cdef float[::1] mass, ssfr, chi2, scale, variance, agn, minima
    cdef int32_t[::1] ticks, block_ticks, owner
    cdef double[:, ::1] summary_out, fluxes_out, agn_out
    cdef float[:, :, ::1] draws_out

    def __init__(self, mass, ssfr, fluxes, deviates, Py_ssize_t rows, Py_ssize_t agn_count):
        self.count = len(mass)
        self.stride = (self.count + BLOCK - 1) // BLOCK * BLOCK
        self.blocks = self.stride // BLOCK * max(agn_count, 1)
        if fluxes.shape[1] != self.count or not THIN <= len(deviates) <= THIN * MOST_KEPT:
            raise ValueError("the fluxes or the deviates have the wrong shape")
        self.fluxes, self.deviates = fluxes, deviates
        padded = np.zeros((2, self.stride), "f4")
        padded[0, :self.count], padded[1, :self.count] = mass, ssfr
        self.mass, self.ssfr = padded[0], padded[1]
        self.chi2 = np.full(self.blocks * BLOCK, np.inf, "f4")
        self.scale, self.variance, self.agn = np.zeros((3, self.blocks * BLOCK), "f4")
        self.minima = np.empty(self.blocks, "f4")
        self.ticks = np.empty(self.blocks * BLOCK, "i4")
        self.block_ticks = np.empty(self.blocks, "i4")
        self.owner = np.empty(len(deviates) + 1, "i4")
        self.summary_out = self.summary = np.empty((rows, len(SUMMARY)))
        self.fluxes_out = self.mean_fluxes = np.empty((rows, len(fluxes)))
        self.agn_out = self.mean_agn = np.zeros((rows, max(agn_count, 1)))
        self.draws_out = self.draws = np.empty((rows, 2, len(deviates)), "f4")

    def add(self, const real[:, ::1] cross, const real[:, ::1] norm, const double[::1] total):
        """The next galaxies, from Σ w f m and Σ w m² (galaxy × template) and Σ w f²."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(total.shape[0]):
                solve_one(
                    self.count, &cross[i, 0], &norm[i, 0], <real>total[i],
                    &self.chi2[0], &self.scale[0], &self.variance[0],
                )
                self.finish_galaxy()

    def add_with_agn(
        self, const double[::1] cross, const double[::1] norm, double total,
        const double[:, ::1] mixed, const double[::1] agn_cross, const double[::1] agn_norm,
    ):
        """The next galaxy, with Σ w a m (AGN × template), Σ w f a and Σ w a² as well."""
        cdef Py_ssize_t k, at
        with nogil:
            for k in range(mixed.shape[0]):
                at = k * self.stride
                solve_two(
                    self.count, &cross[0], &norm[0], &mixed[k, 0], agn_cross[k], agn_norm[k],
                    total, &self.chi2[at], &self.scale[at], &self.variance[at], &self.agn[at],
                )
            self.finish_galaxy()

    cdef void finish_galaxy(self) noexcept nogil:
        self.choose_draws(self.weigh(self.find_best()))
        self.record_draws()
        self.average_fluxes()
        self.row += 1

    cdef float find_best(self) noexcept nogil:
        cdef Py_ssize_t block, best = 0
        cdef float least = 3e38
        for block in range(self.blocks):
            self.minima[block] = block_minimum(&self.chi2[block * BLOCK])
            if self.minima[block] < least:
                least, best = self.minima[block], block * BLOCK
        while self.chi2[best] > least:
            best += 1
        self.summary_out[self.row, 0] = least
        self.summary_out[self.row, 1] = best
        self.summary_out[self.row, 2] = self.scale[best]
        self.summary_out[self.row, 3] = self.agn[best]
        return least

    cdef int64_t weigh(self, float least) noexcept nogil:
        """The weighted means of mass and SFR. Returns the sum of the integer weights."""
        cdef float[3 * BLOCK] sums
        cdef double weight = 0, mass = 0, sfr = 0
        cdef Py_ssize_t block, at, t = 0
        cdef int64_t total = 0
        memset(sums, 0, sizeof(sums))
        for block in range(self.blocks):
            at = block * BLOCK
            self.block_ticks[block] = 0
            if self.minima[block] - least < NEGLIGIBLE:
                self.block_ticks[block] = weigh_block(
                    least, &self.chi2[at], &self.scale[at], &self.mass[t], &self.ssfr[t],
                    sums, &self.ticks[at],
                )
                total += self.block_ticks[block]
            t = t + BLOCK if t + BLOCK < self.stride else 0
        for t in range(BLOCK):
            weight += sums[t]
            mass += sums[BLOCK + t]
            sfr += sums[2 * BLOCK + t]
        self.summary_out[self.row, 4] = mass / weight
        self.summary_out[self.row, 5] = sfr / weight
        return total

    cdef void choose_draws(self, int64_t total) noexcept nogil:
        """Systematic resampling: mark the first of the draws that each fit owns.

        Every fit signs the next free draw, and the last to sign is the one that reaches it.
        """
        cdef int32_t* owner = &self.owner[0]
        cdef const int32_t* ticks = &self.ticks[0]
        # In fixed point, with the draw's number above bit 50.
        cdef int64_t step = (<int64_t>self.deviates.shape[0] << 50) // total
        cdef int64_t end, position = <int64_t>1 << 49
        cdef Py_ssize_t block, at
        memset(owner, 0, self.owner.shape[0] * sizeof(int32_t))
        for block in range(self.blocks):
            end = position + step * self.block_ticks[block]
            if end >> 50 > position >> 50:
                for at in range(block * BLOCK, (block + 1) * BLOCK):
                    owner[position >> 50] = <int32_t>at
                    position += step * ticks[at]
            position = end

    cdef void record_draws(self) noexcept nogil:
        """The mass and SFR of each draw, scattered by the error of its scale."""
        cdef Py_ssize_t draw, at = 0, first = 0
        cdef int32_t* owner = &self.owner[0]
        cdef float* masses = &self.draws_out[self.row, 0, 0]
        cdef float* rates = &self.draws_out[self.row, 1, 0]
        cdef float scale
        for draw in range(self.deviates.shape[0]):
            at = owner[draw] if owner[draw] > at else at
            owner[draw] = <int32_t>at
            while at >= first + self.stride:
                first += self.stride
            scale = fabsf(self.scale[at] + self.deviates[draw] * sqrtf(self.variance[at]))
            masses[draw] = scale * self.mass[at - first]
            rates[draw] = masses[draw] * self.ssfr[at - first]

    cdef void average_fluxes(self) noexcept nogil:
        """The mean of the scaled fluxes, and of each AGN template's scale, over a few draws."""
        cdef Py_ssize_t count = self.deviates.shape[0] // THIN, draw, band
        cdef uint32_t at, stride = <uint32_t>self.stride
        cdef uint32_t[MOST_KEPT] chosen
        cdef float[MOST_KEPT] scale
        cdef const float* fluxes
        cdef float total
        for draw in range(count):
            at = <uint32_t>self.owner[draw * THIN + THIN // 2]
            chosen[draw], scale[draw] = at % stride, self.scale[at]
            self.agn_out[self.row, at // stride] += <double>self.agn[at] / count
        for band in range(self.fluxes.shape[0]):
            fluxes, total = &self.fluxes[band, 0], 0
            for draw in range(count):
                total += scale[draw] * fluxes[chosen[draw]]
            self.fluxes_out[self.row, band] = <double>total / count
