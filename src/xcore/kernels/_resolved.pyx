"""A galaxy's weights at closely spaced luminosities, over all its observations and columns N_H.

The luminosities are 0.1 dex apart, so absorption, and an error of redshift or mass, are shifts
along them. `response.counts.resolved` builds the arguments, and says what they are.
"""

import numpy as np

from libc.math cimport INFINITY, ceil, exp, expm1, floor, log, log10

from xcore.kernels.inline.gamma_poisson cimport NARROW, Galaxy, ln_background, narrow_weights
from xcore.kernels.inline.padded cimport add_scaled
from xcore.kernels.inline.vector cimport const_doubles, const_floats, doubles

cdef enum:
    REACH = 40  # nodes by which a transmission can shift a luminosity
    MOST_CASES = 64

SHAPE, MARGIN = NARROW, REACH
# An observation that no luminosity explains then says nothing, and products stay normal numbers.
cdef double LEAST = 1e-40, LEAST_PRODUCT = 1e-200


cdef struct Span:
    Py_ssize_t first, last


cdef struct Light:
    double mean, variance


cdef struct Case:
    double chance
    Light host, interloper


cdef inline Light lognormal(double median, double ln_variance) noexcept nogil:
    cdef double mean = median * exp(ln_variance / 2)
    return Light(mean, mean * mean * expm1(ln_variance))


cdef inline void fill(doubles out, Py_ssize_t first, Py_ssize_t last, double value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(first, last):
        out[i] = value


cdef inline Span within(Span span, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """Cut to a range, in which it keeps at least one node."""
    span.first = min(max(span.first, first), last - 1)
    span.last = min(max(span.last, span.first + 1), last)
    return span


cdef inline Span telling(
    double counts, double background, double lowest_signal
) noexcept nogil:
    """The nodes between a signal that changes nothing and one that the counts rule out."""
    cdef double faint = 3e-4 * min(max(background, 1e-4), 1.0), bright = 5 * counts + 80
    return Span(
        <Py_ssize_t>floor(10 * log10(faint / lowest_signal)),
        <Py_ssize_t>ceil(10 * log10(bright / lowest_signal)),
    )


cdef inline void multiply_shifted(
    doubles product, const_doubles weights, double upper, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        product[i] *= (1 - upper) * weights[i] + upper * weights[i + 1]
        product[i] = product[i] if product[i] > LEAST_PRODUCT else LEAST_PRODUCT


cdef inline void add_shifted(
    doubles out, const_floats shares, const_doubles product, const_doubles weights, double upper,
    Py_ssize_t size,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        out[i] += shares[i] * product[i] * ((1 - upper) * weights[i] + upper * weights[i + 1])


cdef inline void correlate(
    const float[:, ::1] shares, Py_ssize_t row, const_doubles values, Py_ssize_t size, doubles out
) noexcept nogil:
    cdef Py_ssize_t m
    fill(out, 0, size, 0)
    for m in range(shares.shape[1]):
        if shares[row, m] > 0:
            add_scaled(out, shares[row, m], values + m, size)


cdef class Resolver:
    """The tables that all galaxies share, and scratch space: one thread may use it at a time."""

    cdef const double[::1] scales, factors, levels, odds
    cdef const int[::1] classes
    cdef const int[:, :, ::1] shifts
    cdef const double[:, :, ::1] uppers, host_nodes
    cdef const float[:, :, ::1] shares
    cdef double[:, ::1] by_observation, by_class, work
    cdef Py_ssize_t size
    cdef Case cases[MOST_CASES]

    def __init__(
        self, *, scales, factors, shifts, uppers, shares, classes, host_nodes, levels, odds,
    ):
        if len(levels) + host_nodes.shape[1] > MOST_CASES:
            raise ValueError("too many levels of interlopers")
        self.levels, self.odds = levels, odds
        self.scales, self.factors, self.host_nodes = scales, factors, host_nodes
        self.shifts, self.uppers, self.shares, self.classes = shifts, uppers, shares, classes
        self.size = len(scales) - 2 * REACH - 1
        self.by_observation = np.empty((shifts.shape[1], len(scales)))
        self.by_class = np.empty((max(classes) + 1, self.size))
        self.work = np.empty((2, len(scales)))

    cdef inline Galaxy beside(
        self, const double* observation, Light host, Light interloper
    ) noexcept nogil:
        """The background, the host and the interloper together make one Gamma."""
        cdef double mean = observation[1] + host.mean * observation[4]
        cdef double excess = observation[1] / observation[2] + host.variance * observation[4] ** 2
        mean += interloper.mean * observation[5]
        excess += observation[5] ** 2 * (
            interloper.variance + (interloper.variance + interloper.mean ** 2) / observation[6]
        )
        cdef double growth = excess / (excess + mean) if excess > 0 else 0
        return Galaxy(observation[0], NARROW, mean * (1 - growth), growth)

    cdef void observe(
        self, const double* observation, Galaxy galaxy, Span needed, double* out
    ) noexcept nogil:
        """One observation's weights."""
        cdef double lowest = NARROW * observation[3] * self.scales[REACH]
        cdef Span own = telling(galaxy.counts, galaxy.first / (1 - galaxy.growth), lowest)
        own = within(own, needed.first, needed.last)
        narrow_weights(
            &galaxy, observation[3], &self.scales[REACH + own.first], own.last - own.first, LEAST,
            &self.work[0, 0], out + own.first,
        )
        fill(out, needed.first, own.first, out[own.first])
        fill(out, own.last, needed.last, LEAST)

    cdef double unlit(
        self, const double[:, :, ::1] data, Py_ssize_t row, Light host, Light interloper
    ) noexcept nogil:
        """The ln probability of the counts with no AGN."""
        cdef Py_ssize_t index
        cdef Galaxy galaxy
        cdef double total = 0
        for index in range(data.shape[1]):
            if data[row, index, 3] > 0:
                galaxy = self.beside(&data[row, index, 0], host, interloper)
                total += ln_background(&galaxy, galaxy.counts)
        return total

    cdef Py_ssize_t list_cases(
        self, const double[:, :, ::1] data, Py_ssize_t row, double host, double variance,
        double crowding, double colouring, int level,
    ) noexcept nogil:
        """Set `cases`, the parts of the host's range and the interlopers that the counts can tell.

        Interlopers well within the noise join every part by their mean and variance. Those far
        above the counts join the last one that is not, by their likelihood.
        """
        cdef Py_ssize_t index, state = 1, count = 0, states = self.levels.shape[0] * (crowding > 0)
        cdef double faint = INFINITY, bright = 0, total = 1, quiet = 1, net, odds, chance
        cdef double ln_chance, ln_kept = 0, ln_best
        cdef Light haze = Light(0, 0), whole = lognormal(host, variance), light
        cdef const double* part
        for index in range(data.shape[1] * (crowding > 0)):
            part, net = &data[row, index, 0], data[row, index, 0] - data[row, index, 1]
            if part[3] > 0:
                faint = min(faint, max(0.5 * (part[1] + 0.3) ** 0.5, 0.1 * net) / part[5])
                bright = max(bright, net / part[5])
        for index in range(1, states):
            total += crowding * self.odds[index]
        while state < states and self.levels[state] < faint:
            odds = crowding * self.odds[state]
            quiet += odds
            haze.mean += odds * self.levels[state]
            haze.variance += odds * self.levels[state] ** 2
            state += 1
        haze = Light(haze.mean / quiet, haze.variance / quiet - (haze.mean / quiet) ** 2)
        for count in range(self.host_nodes.shape[1] + 1):
            if count == self.host_nodes.shape[1] or self.host_nodes[level, count, 0] == 0:
                break
            part = &self.host_nodes[level, count, 0]  # its share, place and part of the variance
            light = lognormal(host * exp(part[1] * variance ** 0.5), part[2] * variance)
            self.cases[count] = Case(part[0] * quiet / total, light, haze)
        ln_best = self.unlit(data, row, whole, haze) if state < states else 0
        for index in range(state, states):
            chance = crowding * self.odds[index] / total
            chance *= colouring if self.levels[index] >= bright / 4 else 1
            light = Light(self.levels[index], 0)
            ln_chance = log(chance) + self.unlit(data, row, whole, light)
            ln_best = max(ln_best, ln_chance)
            if index == state or self.levels[index] < bright or ln_chance > ln_best - 3.5:
                self.cases[count], ln_kept = Case(chance, whole, light), ln_chance
                count += 1
                continue
            self.cases[count - 1].chance *= 1 + exp(ln_chance - ln_kept)
            if ln_chance < ln_best - 7:
                break
        return count

    cdef void absorb(
        self, const double[:, :, ::1] data, Py_ssize_t row, int slot, Py_ssize_t start, Span span,
        Py_ssize_t final, double chance,
    ) noexcept nogil:
        """Add the product over observations, at each column's transmissions, to its class."""
        cdef Py_ssize_t node, index, size = span.last - span.first
        cdef double* product = &self.work[0, 0]
        cdef const double* weights
        for node in range(self.classes.shape[0]):
            fill(product, 0, size, chance)
            for index in range(final + 1):
                weights = &self.by_observation[index, REACH + span.first]
                weights += self.shifts[slot, index, node]
                if index == final:
                    add_shifted(
                        &self.by_class[self.classes[node], span.first],
                        &self.shares[slot, node, start], product, weights,
                        self.uppers[slot, index, node], size,
                    )
                elif data[row, index, 3] > 0:
                    multiply_shifted(product, weights, self.uppers[slot, index, node], size)

    cdef void resolve(
        self, const double[:, :, ::1] data, Py_ssize_t row, double host, double variance,
        double crowding, double colouring, int level, int slot, int offset,
    ) noexcept nogil:
        """Set `by_class` for one galaxy."""
        cdef Py_ssize_t index, node, final = 0, seen = 0, width = self.shares.shape[2]
        cdef Span span = Span(self.size, 0), own, shift = Span(0, 0)
        cdef const double* part
        for index in range(data.shape[1]):
            if data[row, index, 3] > 0:
                final, seen, part = index, seen + 1, &data[row, index, 0]
                own = telling(
                    part[0], part[1] + host * part[4], NARROW * part[3] * self.scales[REACH]
                )
                span = Span(min(span.first, own.first), max(span.last, own.last))
                for node in range(self.classes.shape[0]):
                    shift.first = min(shift.first, self.shifts[slot, index, node])
                    shift.last = max(shift.last, self.shifts[slot, index, node] + 1)
        span = within(Span(span.first - shift.last, span.last - shift.first), 0, self.size)
        span.first = max(span.first, span.last - width)
        cdef Py_ssize_t start = min(max(span.first + offset, 0), width - span.last + span.first)
        own = Span(span.first + shift.first, span.last + shift.last)
        for index in range(self.by_class.shape[0]):
            fill(&self.by_class[index, 0], span.first, self.size, LEAST_PRODUCT)
        cdef double* summed = &self.by_observation[final, REACH]
        cdef double* out = &self.work[1, REACH]
        cdef Case case
        # With one observation the cases can be summed first, and absorbed once.
        fill(summed, own.first, own.last, 0)
        for node in range(self.list_cases(data, row, host, variance, crowding, colouring, level)):
            case = self.cases[node]
            for index in range(final + 1):
                part = &data[row, index, 0]
                if part[3] > 0:
                    out = out if seen == 1 else &self.by_observation[index, REACH]
                    self.observe(part, self.beside(part, case.host, case.interloper), own, out)
            if seen == 1:
                add_scaled(summed + own.first, case.chance, out + own.first, own.last - own.first)
            else:
                self.absorb(data, row, slot, start, span, final, case.chance)
        if seen == 1:
            self.absorb(data, row, slot, start, span, final, 1)
        for index in range(self.by_class.shape[0]):
            fill(&self.by_class[index, 0], 0, span.first, self.by_class[index, span.first])

    def weights(
        self,
        const double[:, :, ::1] data,
        const double[:, ::1] hosts,
        const int[:, ::1] keys,
        const float[:, ::1] gain_shares,
        const float[:, ::1] mass_shares,
        double[:, :, ::1] out,
    ):
        """Each galaxy's weights as [galaxy, class, node of the fitted quantity].

        `data` is [galaxy, observation, (counts, background, its rate, gain, share of the host,
        faintest interloper, its shape)]. `hosts` has each one's median counts, their ln variance,
        its crowding and its colouring, and `keys` the row of `host_nodes`, the redshift's slot and
        the place of the first luminosity in `shares`.
        """
        cdef Py_ssize_t row, kind, i, true = self.factors.shape[0]
        cdef double* blurred = &self.work[1, 0]
        with nogil:
            for row in range(data.shape[0]):
                self.resolve(
                    data, row, hosts[row, 0], hosts[row, 1], hosts[row, 2], hosts[row, 3],
                    keys[row, 0], keys[row, 1], keys[row, 2],
                )
                for kind in range(out.shape[1]):
                    correlate(gain_shares, row, &self.by_class[kind, 0], true, blurred)
                    for i in range(true):
                        blurred[i] *= self.factors[i]
                    correlate(mass_shares, row, blurred, out.shape[2], &out[row, kind, 0])
