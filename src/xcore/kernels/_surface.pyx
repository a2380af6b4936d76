"""The shares of a surface's components in each of some cells, and their gradient.

From the brightest component down, each takes odds / (1 + its classes' odds) of the galaxies that
are left, and the first takes the rest. So the faint ones, which the counts barely see, move no
other. Cells run along the innermost axis.
"""

import numpy as np

from libc.string cimport memcpy, memset

from xcore.kernels.inline.padded cimport add_scaled, dot, whole_vectors
from xcore.kernels.inline.vector cimport const_doubles, doubles, vector_exp


cdef inline void exponentiate(doubles odds, doubles total, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        odds[i] = vector_exp(min(max(odds[i], -60.0), 60.0))
        total[i] += odds[i]


cdef inline void scale(doubles values, const_doubles factors, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        values[i] *= factors[i]


cdef class Shares:
    """`functions` is [cell, function], `ln_shares` [cell, column] and `matrix` [parameter, function
    × column], with the columns flattened from [component, class].

    One thread may use an instance at a time.
    """

    cdef const int[::1] parameter, entry
    cdef const double[::1] factor
    cdef double[:, ::1] functions, ln_shares, taken, left, by_odds, work
    cdef double[::1] coefficients
    cdef Py_ssize_t cells, wide, columns, classes, count

    def __init__(self, matrix, functions, ln_shares, classes):
        self.parameter, self.entry = np.array(np.nonzero(matrix), np.intc, order="C")
        self.factor, self.count, self.classes = matrix[matrix != 0], len(matrix), classes
        self.cells, self.columns = ln_shares.shape
        self.wide = whole_vectors(self.cells)
        self.functions, self.ln_shares = (
            np.pad(each, [(0, self.wide - self.cells), (0, 0)]).T.copy()
            for each in (functions, ln_shares)
        )
        self.taken, self.by_odds = np.zeros((2, self.columns, self.wide))
        self.left, self.work = np.ones((2, self.columns // classes + 1, self.wide))
        self.coefficients = np.zeros(matrix.shape[1])

    cdef void share_out(self, const double* parameters) noexcept nogil:
        """Set the share that each column has `taken` of what was `left` for its component."""
        cdef Py_ssize_t i, f, j, k, wide = self.wide
        cdef double* total = &self.work[0, 0]
        memset(&self.coefficients[0], 0, self.coefficients.shape[0] * sizeof(double))
        for i in range(self.factor.shape[0]):
            self.coefficients[self.entry[i]] += self.factor[i] * parameters[self.parameter[i]]
        for j in range(self.columns // self.classes - 1, -1, -1):
            for i in range(wide):
                total[i] = j > 0
            for k in range(j * self.classes, (j + 1) * self.classes):
                memcpy(&self.taken[k, 0], &self.ln_shares[k, 0], wide * sizeof(double))
                for f in range(self.functions.shape[0]):
                    if self.coefficients[f * self.columns + k] != 0:
                        add_scaled(
                            &self.taken[k, 0], self.coefficients[f * self.columns + k],
                            &self.functions[f, 0], wide,
                        )
                exponentiate(&self.taken[k, 0], total, wide)
            for i in range(wide):
                total[i] = 1 / total[i]
            for k in range(j * self.classes, (j + 1) * self.classes):
                scale(&self.taken[k, 0], total, wide)
            memcpy(&self.left[j, 0], &self.left[j + 1, 0], wide * sizeof(double))
            scale(&self.left[j, 0], total, wide)

    def theta(self, const double[:, :] parameters):
        """As [point, cell × column]."""
        cdef Py_ssize_t point, i, k
        cdef double[::1] own = np.empty(self.count)
        out = np.empty((parameters.shape[0], self.cells * self.columns))
        cdef double[:, ::1] values = out
        cdef const double* left
        with nogil:
            for point in range(parameters.shape[0]):
                for i in range(self.count):
                    own[i] = parameters[point, i]
                self.share_out(&own[0])
                for k in range(self.columns):
                    left = &self.left[k // self.classes + 1, 0]
                    for i in range(self.cells):
                        values[point, i * self.columns + k] = self.taken[k, i] * left[i]
        return out

    def pull_back(self, const double[::1] by_theta):
        """A gradient in θ as one in the parameters, at the last point that `theta` was given."""
        cdef Py_ssize_t i, f, j, k, wide = self.wide
        cdef double* below = &self.work[0, 0]
        cdef double* by_odds
        out = np.zeros(self.count)
        cdef double[::1] gradient = out
        with nogil:
            memset(below, 0, wide * sizeof(double))
            for j in range(self.columns // self.classes):
                for k in range(j * self.classes, (j + 1) * self.classes):
                    by_odds = &self.by_odds[k, 0]
                    for i in range(self.cells):
                        by_odds[i] = by_theta[i * self.columns + k] * self.left[j + 1, i]
                        below[i] += by_odds[i] * self.taken[k, i]
                for k in range(j * self.classes, (j + 1) * self.classes):
                    by_odds = &self.by_odds[k, 0]
                    add_scaled(by_odds, -1, below, wide)
                    scale(by_odds, &self.taken[k, 0], wide)
                    for f in range(self.functions.shape[0]):
                        self.coefficients[f * self.columns + k] = dot(
                            by_odds, &self.functions[f, 0], wide
                        )
            for i in range(self.factor.shape[0]):
                gradient[self.parameter[i]] += self.factor[i] * self.coefficients[self.entry[i]]
        return out
