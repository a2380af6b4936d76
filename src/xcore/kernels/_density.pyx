"""The log posterior of a model on a compressed likelihood, in the sampler's coordinates."""

import numpy as np

from libc.math cimport INFINITY, fabs, log
from libc.string cimport memcpy

from xcore.kernels.inline.listed cimport Listed, add_listed
from xcore.kernels.inline.mixture cimport narrow
from xcore.kernels.inline.padded cimport add_scaled, dot, multiply, view_tiles, whole_vectors
from xcore.kernels.inline.vector cimport REGISTER, const_doubles, doubles, vector_exp, vector_log

from xcore.kernels.layouts import aligned

cdef enum:
    BATCH = 16  # points whose θ a Python model is asked for at once: they stay in cache


cdef Listed view_listed(
    const float[:, ::1] weights, const float[::1] offsets, const int[::1] components,
    const int[::1] starts, int size,
) noexcept:
    return Listed(&weights[0, 0], &offsets[0], &components[0], &starts[0], len(starts) - 1, size)


cdef inline void soften(
    const_doubles x, Py_ssize_t size, doubles softplus, doubles share, doubles rest
) noexcept nogil:
    """ln(1 + eˣ), its slope, and 1 less that slope."""
    cdef Py_ssize_t i
    cdef double small, large
    for i in range(size):
        small = vector_exp(-fabs(x[i]))
        softplus[i] = (x[i] if x[i] > 0 else 0.0) + vector_log(1 + small)
        large = 1 / (1 + small)
        share[i] = large * (1.0 if x[i] > 0 else small)
        rest[i] = large * (small if x[i] > 0 else 1.0)


cdef inline void exponentiate(const_doubles x, Py_ssize_t size, doubles out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        out[i] = vector_exp(x[i])


cdef inline void add_separate_terms(
    const_doubles p, const_doubles exp_p, const_doubles linear, const_doubles rate,
    const_doubles low, const_doubles high, const_doubles wall, const_doubles pull, Py_ssize_t size,
    doubles gradient,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(size):
        gradient[j] += (linear[j] - pull[j]) - (
            rate[j] * exp_p[j] + wall[j] * (p[j] - min(max(p[j], low[j]), high[j]))
        )


cdef class Density:
    """ln prior + Σ ln(o + W θ) over some rows + g·δ − δᵀHδ/2, with δ = θ − centre.

    The coordinates are the parameters, with two exceptions. One between hard bounds has the logit
    of its place there. A group whose exponentials sum to 1 has the stick-breaking logits
    x_j = ln(θ_j / Σ_(k<j) θ_k). Without a `model`, θ is the parameters' exponentials, which
    a `split` divides among classes as `inference.model.Split` does, except for any after its tilts.

    One thread may use an instance at a time.
    """

    def __init__(self, prior, model, rows, centre, slope, curvature, split=None):
        self.arguments = prior, rows, centre, slope, curvature, split
        self.model, self.compiled = model, model is None
        self.dimension, self.count, self.size = prior.dimension, prior.size, len(centre)
        self.wide_dimension = whole_vectors(self.dimension)
        self.wide_count, self.wide_size = whole_vectors(self.count), whole_vectors(self.size)
        self.rows = view_listed(rows[0], rows[1], rows[2], rows[3], self.size)
        self.curvature = view_tiles(curvature[0], curvature[1], curvature[2])
        self.runs, self.boxed, self.tiles, self.wall, self.totals = prior.compiled
        self.precision = view_tiles(self.tiles[0], self.tiles[1], self.tiles[2])
        self.softened = self.dimension < self.count or len(self.boxed)
        self.linear, self.rate = prior.linear, prior.rate
        self.low, self.high = prior.low, prior.high
        self.total_powers = prior.total_powers
        own, vectors = aligned((7, self.wide_count), float), aligned((5, self.wide_size), float)
        vectors[3:, :self.size] = centre, slope
        self.values, self.by_value, self.exponentials, self.pull = own[:4]
        self.softplus, self.share, self.rest = own[4:]
        self.theta, self.by_theta, self.delta, self.centre, self.slope = vectors
        # For a Python model: the parameters and θ, each above its gradient.
        self.by_parameter, self.by_component = own[:2, :self.count], vectors[:2, :self.size]
        if split is not None:
            self.classes, self.divided = split[0].shape[1], split[0].size
            tables = np.vstack([split[0].ravel(), split[1].reshape(-1, self.divided)])
            tables = np.pad(tables, [(0, 0), (0, self.wide_size - self.divided)])
            self.ln_split, self.design = tables[0], tables[1:]
            self.split, self.moved = np.zeros((2, self.wide_size))
        elif self.compiled:
            self.theta = self.exponentials
        self.single = np.zeros(self.wide_size, np.float32)
        self.running = aligned([self.size * REGISTER], np.float32)

    def twin(self, model=None):
        """The same density, for another thread or with another Python model."""
        return Density(self.arguments[0], model or self.model, *self.arguments[1:])

    cdef void place(self, const double* x) noexcept nogil:
        """Set the parameters and their exponentials."""
        cdef double* values = &self.values[0]
        cdef Py_ssize_t k, j, first, last, lag
        cdef double* exponentials = &self.exponentials[0]
        cdef double left, ln_left
        if self.softened:
            soften(x, self.wide_dimension, &self.softplus[0], &self.share[0], &self.rest[0])
        for k in range(self.runs.shape[0]):
            first, last, lag = self.runs[k, 0], self.runs[k, 1], self.runs[k, 2]
            if not self.runs[k, 3]:
                memcpy(values + first, x + first - lag, (last - first) * sizeof(double))
                exponentiate(values + first, last - first, exponentials + first)
                continue
            left, ln_left = 1, 0
            for j in range(last - 1, first, -1):
                ln_left -= self.softplus[j - lag]
                values[j], exponentials[j] = x[j - lag] + ln_left, left * self.share[j - lag]
                left *= self.rest[j - lag]
            values[first], exponentials[first] = ln_left, left
        for k in range(self.boxed.shape[0]):
            j = self.boxed[k, 0]
            values[j] = self.low[j] + (self.high[j] - self.low[j]) * self.share[self.boxed[k, 1]]
            exponentials[j] = vector_exp(values[j])
        if self.classes:
            self.divide()

    cdef void divide(self) noexcept nogil:
        """Set θ from the components' weights, and the tilts that follow them."""
        cdef Py_ssize_t j, k, count = self.divided // self.classes
        cdef double* split = &self.split[0]
        cdef double total
        memcpy(&self.moved[0], &self.ln_split[0], self.size * sizeof(double))
        for k in range(self.design.shape[0]):
            add_scaled(&self.moved[0], self.values[count + k], &self.design[k, 0], self.wide_size)
        exponentiate(&self.moved[0], self.wide_size, split)
        for j in range(count):
            total = 0
            for k in range(j * self.classes, (j + 1) * self.classes):
                total += split[k]
            total = 1 / total
            for k in range(j * self.classes, (j + 1) * self.classes):
                split[k] *= total
                self.theta[k] = split[k] * self.exponentials[j]
        for k in range(self.divided, self.size):
            self.theta[k] = self.exponentials[self.count - self.size + k]

    cdef void gather(self) noexcept nogil:
        """Carry the gradient in θ back through `divide`."""
        cdef Py_ssize_t j, k, count = self.divided // self.classes
        cdef double total
        for k in range(self.divided, self.size):
            self.by_value[self.count - self.size + k] = self.by_theta[k] * self.theta[k]
        for j in range(count):
            total = 0
            for k in range(j * self.classes, (j + 1) * self.classes):
                self.moved[k] = self.by_theta[k] * self.theta[k]
                total += self.moved[k]
            self.by_value[j] = total
            for k in range(j * self.classes, (j + 1) * self.classes):
                self.moved[k] -= total * self.split[k]
        for k in range(self.design.shape[0]):
            self.by_value[count + k] = dot(&self.design[k, 0], &self.moved[0], self.wide_size)

    cdef double ln_likelihood(self, bint with_value, bint with_gradient) noexcept nogil:
        """At θ. Sets the gradient in θ."""
        cdef double* delta = &self.delta[0]
        cdef double* by_theta = &self.by_theta[0]
        cdef double value = 0
        cdef Py_ssize_t j
        for j in range(self.wide_size):
            delta[j] = self.theta[j] - self.centre[j]
        multiply(&self.curvature, delta, by_theta)
        if with_value:
            value = dot(&self.slope[0], delta, self.wide_size)
            value -= 0.5 * dot(by_theta, delta, self.wide_size)
        for j in range(self.wide_size):
            by_theta[j] = self.slope[j] - by_theta[j]
        narrow(&self.theta[0], <int>self.wide_size, &self.single[0])
        return value + add_listed(
            &self.rows, &self.single[0], with_value, &self.running[0],
            by_theta if with_gradient else NULL,
        )

    cdef double ln_prior(self, bint with_value) noexcept nogil:
        """Adds to the gradient in the parameters. The terms are those of `Prior`."""
        cdef const double* p = &self.values[0]
        cdef const double* exp_p = &self.exponentials[0]
        cdef double* by_value = &self.by_value[0]
        cdef double value = 0, outside, total
        cdef Py_ssize_t j, k
        multiply(&self.precision, p, &self.pull[0])
        add_separate_terms(
            p, exp_p, &self.linear[0], &self.rate[0], &self.low[0], &self.high[0], &self.wall[0],
            &self.pull[0], self.count, by_value,
        )
        for j in range(self.count if with_value else 0):
            outside = p[j] - min(max(p[j], self.low[j]), self.high[j])
            value += (self.linear[j] - 0.5 * self.pull[j]) * p[j] - (
                self.rate[j] * exp_p[j] + 0.5 * self.wall[j] * outside * outside
            )
        for k in range(self.totals.shape[0]):
            total = dot(&self.totals[k, 0], exp_p, self.wide_count)
            if with_value:
                value += self.total_powers[k] * log(total)
            total = self.total_powers[k] / total
            for j in range(self.wide_count):
                by_value[j] += total * self.totals[k, j] * exp_p[j]
        return value

    cdef double pull_back(self, const double* x, double* gradient) noexcept nogil:
        """Carry the gradient to the coordinates. Returns the ln Jacobian of the logits."""
        cdef const double* by_value = &self.by_value[0]
        cdef Py_ssize_t k, i, j, first, last, lag
        cdef double below, share, value = 0
        for k in range(self.runs.shape[0]):
            first, last, lag = self.runs[k, 0], self.runs[k, 1], self.runs[k, 2]
            if not self.runs[k, 3]:
                memcpy(gradient + first - lag, by_value + first, (last - first) * sizeof(double))
                continue
            below = by_value[first]
            for j in range(first + 1, last):
                below += by_value[j]
                gradient[j - lag] = by_value[j] - self.share[j - lag] * below
        for k in range(self.boxed.shape[0]):
            j, i = self.boxed[k, 0], self.boxed[k, 1]
            share = self.share[i]
            gradient[i] *= (self.high[j] - self.low[j]) * share * (1 - share)
            gradient[i] += 1 - 2 * share
            value += x[i] - 2 * self.softplus[i]
        return value

    cdef double at(self, const double* x, bint with_value, double* gradient) except? -1e300 nogil:
        """The log density at a padded point, with its gradient."""
        cdef double value
        cdef Py_ssize_t j
        self.place(x)
        if self.classes:
            value = self.ln_likelihood(with_value, True)
            self.gather()
        elif self.compiled:
            value = self.ln_likelihood(with_value, True)
            for j in range(self.wide_count):
                self.by_value[j] = self.by_theta[j] * self.theta[j]
        else:
            with gil:
                value = through_python(self, with_value)
        value += self.ln_prior(with_value)
        return value + self.pull_back(x, gradient)

    def parameters(self, const double[:, ::1] points):
        """The parameters at each point."""
        cdef Py_ssize_t d
        out = np.empty((points.shape[0], self.count))
        cdef double[:, ::1] values = out
        cdef double[::1] x = np.zeros(self.wide_dimension)
        with nogil:
            for d in range(points.shape[0]):
                memcpy(&x[0], &points[d, 0], self.dimension * sizeof(double))
                self.place(&x[0])
                memcpy(&values[d, 0], &self.values[0], self.count * sizeof(double))
        return out

    def ln_density(self, const double[:, ::1] points):
        """The log density at each point; −∞ where it is not a number."""
        cdef Py_ssize_t d, start, count = points.shape[0], batch = count if self.compiled else BATCH
        cdef double[::1] value = np.empty(count), x = np.zeros(self.wide_dimension)
        cdef double[::1] unused = np.empty(self.wide_dimension)
        cdef const double[:, ::1] thetas
        for start in range(0, count, max(batch, 1)):
            if not self.compiled:
                parameters = self.parameters(points[start:start + batch])
                thetas = np.ascontiguousarray(self.model.theta(parameters), dtype=float).reshape(
                    len(parameters), self.size
                )
            with nogil:
                for d in range(start, min(start + batch, count)):
                    memcpy(&x[0], &points[d, 0], self.dimension * sizeof(double))
                    self.place(&x[0])
                    if not self.compiled:
                        memcpy(&self.theta[0], &thetas[d - start, 0], self.size * sizeof(double))
                    value[d] = self.ln_likelihood(True, False) + self.ln_prior(True)
                    value[d] += self.pull_back(&x[0], &unused[0])
                    value[d] = value[d] if value[d] == value[d] else -INFINITY
        return np.asarray(value)

    def evaluate(self, const double[:, ::1] points):
        """The log density and its gradient at each point."""
        cdef Py_ssize_t d, count = points.shape[0]
        values, gradients = np.empty(count), np.empty((count, self.dimension))
        cdef double[::1] value = values, x = np.zeros(self.wide_dimension)
        cdef double[:, ::1] gradient = gradients
        with nogil:
            for d in range(count):
                memcpy(&x[0], &points[d, 0], self.dimension * sizeof(double))
                value[d] = self.at(&x[0], True, &gradient[d, 0])
        return values, gradients


cdef double through_python(Density density, bint with_value) except? -1e300:
    """The likelihood under a Python model. Sets the gradient in the parameters."""
    parameters, components = density.by_parameter, density.by_component
    components[0] = density.model.theta(parameters[:1].copy())[0]
    cdef double value = density.ln_likelihood(with_value, True)
    parameters[1] = density.model.pull_back(parameters[0].copy(), components[1])
    return value
