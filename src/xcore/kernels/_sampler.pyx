"""Hamiltonian Monte Carlo on a `Density`."""

from libc.math cimport ceil, exp, isfinite, sqrt
from libc.string cimport memcpy, memset

from xcore.kernels._density cimport Density
from xcore.kernels.inline.padded cimport Tiled, add_scaled, dot, multiply, view_tiles

from xcore.kernels.layouts import aligned

cdef enum:
    MOST_STEPS = 1024  # per trajectory, so that a hopeless posterior ends in bounded time


cdef struct Point:
    double* x
    double* gradient
    double value


cdef double follow(
    Density density, const Tiled* metric, Point* point, double* momentum, double* velocity,
    double step, int steps,
) except? -1e300 nogil:
    """Move along a leapfrog trajectory; return the change in kinetic energy."""
    cdef Py_ssize_t size = density.wide_dimension
    cdef int taken
    multiply(metric, momentum, velocity)
    cdef double before = dot(momentum, velocity, size)
    for taken in range(steps):
        add_scaled(momentum, step if taken else 0.5 * step, point.gradient, size)
        multiply(metric, momentum, velocity)
        add_scaled(point.x, step, velocity, size)
        point.value = density.at(point.x, taken == steps - 1, point.gradient)
    add_scaled(momentum, 0.5 * step, point.gradient, size)
    multiply(metric, momentum, velocity)
    return 0.5 * (dot(momentum, velocity, size) - before)


def run_chains(
    Density density,
    const double[:, ::1] starts,
    covariance,
    const double[:, :, ::1] momenta,
    const double[:, :, ::1] uniforms,
    double step,
    double duration,
    double target,
    double[:, :, ::1] draws,
):
    """Fill `draws`, chain by chain, with a tiled `covariance`. Return the step and gradients.

    Step and duration are jittered for each trajectory: short steps get a chain out of stiff
    corners, and mixed durations avoid resonance. With a `target` acceptance above zero, the step
    is tuned as the chains run, and the draws are warm-up only.
    """
    cdef Py_ssize_t chain, d, size = density.wide_dimension
    cdef size_t length = density.dimension * sizeof(double)
    cdef Tiled metric = view_tiles(covariance[0], covariance[1], covariance[2])
    cdef double[:, ::1] work = aligned((6, size), float)
    cdef Point here = Point(&work[0, 0], &work[1, 0], 0), there = Point(&work[2, 0], &work[3, 0], 0)
    cdef double jittered, energy, chance, done = 0
    cdef long spent = 0
    cdef int steps
    with nogil:
        for chain in range(draws.shape[0]):
            memcpy(here.x, &starts[chain, 0], length)
            here.value = density.at(here.x, True, here.gradient)
            for d in range(draws.shape[1]):
                memcpy(there.x, here.x, length)
                memcpy(there.gradient, here.gradient, length)
                memcpy(&work[4, 0], &momenta[chain, d, 0], length)
                jittered = step * (0.4 + 0.9 * sqrt(uniforms[chain, d, 0]))
                steps = <int>min(
                    ceil(duration * (0.5 + uniforms[chain, d, 1]) / step), <double>MOST_STEPS
                )
                energy = follow(
                    density, &metric, &there, &work[4, 0], &work[5, 0], jittered, steps
                )
                energy += here.value - there.value
                chance = min(1.0, exp(-energy)) if isfinite(energy) else 0.0
                if uniforms[chain, d, 2] < chance:
                    here, there = there, here
                if not isfinite(energy):
                    memset(there.x, 0, size * sizeof(double))  # its padding may be NaN now
                memcpy(&draws[chain, d, 0], here.x, length)
                spent += steps
                done += 1
                if target > 0:
                    step *= exp((chance - target) * 6 / (done + 10))
    return step, spent
