"""The log posterior of a compressed likelihood, in the sampler's coordinates."""

import numpy as np

from libc.math cimport fabs, log
from libc.string cimport memcpy, memset

from xcore.kernels.inline.listed cimport ROWS, Listed, add_listed
from xcore.kernels.inline.mixture cimport WIDTH, narrow
from xcore.kernels.inline.padded cimport add_scaled, aligned, dot, multiply, padded, whole_vectors
from xcore.kernels.inline.vector cimport const_doubles, doubles, vector_exp, vector_log


cdef tuple NO_ROWS = (
    np.zeros((1, ROWS), np.float32), np.ones(1, np.float32), *np.zeros((2, 1), np.intc)
)


cdef listed(blocks):
    """The arrays of a `Listed`, from `Blocks`. Each has a spare entry, so that none is empty."""
    count, size, lanes = blocks[0].shape
    if not count:
        return NO_ROWS
    parts = blocks[0].reshape(count, size, lanes // ROWS, ROWS).swapaxes(1, 2)
    used = parts.any(axis=3)
    weights = aligned((used.sum() + 1, ROWS), np.float32)
    weights[:len(weights) - 1] = parts[used]
    starts = np.append(0, used.sum(axis=2).cumsum()).astype(np.intc)
    components = np.append(used.nonzero()[2], 0).astype(np.intc)
    return weights, np.append(blocks[1], np.float32(1)), components, starts


cdef Listed view_listed(
    const float[:, ::1] weights, const float[::1] offsets, const int[::1] components,
    const int[::1] starts, int size,
) noexcept:
    return Listed(&weights[0, 0], &offsets[0], &components[0], &starts[0], len(starts) - 1, size)


cdef inline void soften(
    const_doubles x, Py_ssize_t size, doubles softplus, doubles share
) noexcept nogil:
    """ln(1 + eˣ) and its slope."""
    cdef Py_ssize_t i
    cdef double small
    for i in range(size):
        small = vector_exp(-fabs(x[i]))
        softplus[i] = (x[i] if x[i] > 0 else 0.0) + vector_log(1 + small)
        share[i] = (1.0 if x[i] > 0 else small) / (1 + small)


cdef inline void exponentiate(const_doubles x, Py_ssize_t size, doubles out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        out[i] = vector_exp(x[i])


cdef class Density:
    """ln prior + Σ ln(o + W θ) over some rows + g·δ − δᵀHδ/2, with δ = θ − centre.

    The coordinates are ln θ or, in a group that sums to 1, the stick-breaking logits
    x_j = ln(θ_j / Σ_(k<j) θ_k). One thread may use an instance at a time.
    """

    def __init__(self, prior, blocks, centre, slope, curvature):
        self.arguments = prior, centre, slope, curvature
        self.arrays = (<Density>blocks).arrays if isinstance(blocks, Density) else listed(blocks)
        weights, offsets, components, starts = self.arrays
        self.rows = view_listed(weights, offsets, components, starts, prior.size)
        self.curved = curvature.any()
        self.size, self.dimension, self.group_size = prior.size, prior.dimension, prior.group_size
        self.wide_size = whole_vectors(self.size)
        self.wide_dimension = whole_vectors(self.dimension)
        self.simplex, self.sink = prior.simplex, prior.sink
        self.link, self.drift, self.power, self.low, self.high, self.wall = prior.terms
        self.centre, self.slope, self.curvature = padded(centre), padded(slope), padded(curvature)
        (
            self.softplus, self.share, self.ln_theta, self.theta,
            self.delta, self.by_theta, self.by_ln, self.pull,
        ) = np.zeros((8, self.wide_size + 8))
        self.single = np.zeros(self.wide_size, np.float32)
        self.running = aligned([self.size * WIDTH], np.float32)

    def twin(self):
        """The same density, for another thread."""
        prior, centre, slope, curvature = self.arguments
        return Density(prior, self, centre, slope, curvature)

    cdef void transform(self, const double* x) noexcept nogil:
        """Set ln θ and θ."""
        cdef double* ln_theta = &self.ln_theta[0]
        cdef Py_ssize_t group, i, j
        cdef double ln_left
        if self.simplex:
            soften(x, self.wide_dimension, &self.softplus[0], &self.share[0])
            for group in range(self.size // self.group_size):
                ln_left = 0
                for j in range((group + 1) * self.group_size - 1, group * self.group_size, -1):
                    i = j - group - 1
                    ln_left -= self.softplus[i]
                    ln_theta[j] = x[i] + ln_left
                ln_theta[group * self.group_size] = ln_left
        else:
            memcpy(ln_theta, x, self.size * sizeof(double))
        exponentiate(ln_theta, self.wide_size, &self.theta[0])

    cdef void pull_back(self, double* gradient) noexcept nogil:
        """Turn the gradient in ln θ into one in the coordinates."""
        cdef Py_ssize_t group, j
        cdef double below
        if not self.simplex:
            memcpy(gradient, &self.by_ln[0], self.size * sizeof(double))
            return
        for group in range(self.size // self.group_size):
            below = self.by_ln[group * self.group_size]
            for j in range(group * self.group_size + 1, (group + 1) * self.group_size):
                below += self.by_ln[j]
                gradient[j - group - 1] = self.by_ln[j] - self.share[j - group - 1] * below

    cdef double ln_likelihood(self, bint with_value) noexcept nogil:
        """Sets the gradient in θ."""
        cdef double* delta = &self.delta[0]
        cdef double* by_theta = &self.by_theta[0]
        cdef double value = 0
        cdef Py_ssize_t j
        for j in range(self.wide_size):
            delta[j] = self.theta[j] - self.centre[j]
        if self.curved:
            multiply(&self.curvature[0, 0], delta, self.wide_size, by_theta)
        else:
            memset(by_theta, 0, self.wide_size * sizeof(double))
        if with_value:
            value = dot(&self.slope[0], delta, self.size) - 0.5 * dot(by_theta, delta, self.size)
        for j in range(self.wide_size):
            by_theta[j] = self.slope[j] - by_theta[j]
        narrow(&self.theta[0], <int>self.wide_size, &self.single[0])
        return value + add_listed(
            &self.rows, &self.single[0], with_value, &self.running[0], by_theta
        )

    cdef double ln_prior(self, bint with_value) noexcept nogil:
        """Sets the whole gradient in ln θ. The terms are those of `Prior`."""
        cdef const double* ln_theta = &self.ln_theta[0]
        cdef double* by_ln = &self.by_ln[0]
        cdef double* pull = &self.pull[0]
        cdef double* outside = &self.delta[0]
        cdef double value = 0, rest
        cdef Py_ssize_t j, start
        for j in range(self.size):
            pull[j + 1] = self.link[j] * (ln_theta[j + 1] - ln_theta[j] - self.drift[j])
        for j in range(self.size):
            outside[j] = ln_theta[j] - min(max(ln_theta[j], self.low[j]), self.high[j])
        for j in range(self.size):
            by_ln[j] = self.power[j] - self.wall[j] * outside[j] + pull[j + 1] - pull[j]
        for j in range(self.size):
            by_ln[j] += self.by_theta[j] * self.theta[j]
        if with_value:
            for j in range(self.size):
                value += self.power[j] * ln_theta[j] - 0.5 * (
                    self.wall[j] * outside[j] * outside[j]
                    + pull[j + 1] * (ln_theta[j + 1] - ln_theta[j] - self.drift[j])
                )
        start = 0
        while self.sink and start < self.size:
            rest = 0
            for j in range(start + 1, start + self.group_size):
                rest += self.theta[j]
            add_scaled(
                by_ln + start + 1, self.sink / rest, &self.theta[start + 1], self.group_size - 1
            )
            if with_value:
                value += self.sink * log(rest)
            start += self.group_size
        return value

    cdef double at(self, const double* x, bint with_value, double* gradient) noexcept nogil:
        """The log density at a padded point, with its gradient."""
        self.transform(x)
        cdef double value = self.ln_likelihood(with_value)
        value += self.ln_prior(with_value)
        self.pull_back(gradient)
        return value

    def evaluate(self, const double[:, ::1] points):
        """The log density, its gradient and θ at each point."""
        cdef Py_ssize_t d, count = points.shape[0]
        values, gradients = np.empty(count), np.empty((count, self.dimension))
        thetas = np.empty((count, self.size))
        cdef double[::1] value = values, x = np.zeros(self.wide_dimension)
        cdef double[:, ::1] gradient = gradients, theta = thetas
        with nogil:
            for d in range(count):
                memcpy(&x[0], &points[d, 0], self.dimension * sizeof(double))
                value[d] = self.at(&x[0], True, &gradient[d, 0])
                memcpy(&theta[d, 0], &self.theta[0], self.size * sizeof(double))
        return values, gradients, thetas
