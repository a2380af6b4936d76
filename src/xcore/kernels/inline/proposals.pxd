# Drawing a batch of one source's redshifts, masses and fluxes, each with its importance weight.
#
# Proposals are logistic, since that needs one logarithm to invert and has heavier tails than any
# of the likelihoods. A scale of 0.65 suits a unit normal.

from libc.math cimport exp, sqrt

from xcore.kernels.inline.vector cimport const_doubles, doubles, vector_exp, vector_log

cdef enum:
    LANES = 32  # points handled at a time
    AXES = 4  # of the lattice: redshift, mass, flux, and N_H with the background


cdef struct Normal:
    # A split normal likelihood, and its logistic proposal. A scale of zero is an exact value.
    double value, inverse_below, inverse_above, centre, scale


cdef struct Flux:
    # `observed` is Poisson, and a count is a flux of 10^log_unit erg/cm²/s.
    double observed, background, background_ratio, log_unit, centre, scale


cdef struct Source:
    Normal z, mass
    Flux flux
    double literal  # whether the galaxy term goes without p(M | L, z)


cdef struct Points:
    double z[LANES]
    double log_mass[LANES]
    double log_flux[LANES]
    double weight[LANES]
    double ln_weight[LANES]
    int pick[LANES]  # the cell that z came from


cdef inline void draw_logistic(
    const_doubles u, double centre, double scale, double low, double high, doubles x, doubles weight
) noexcept nogil:
    """Draw `x` between `low` and `high`, and divide `weight` by the density that drew it."""
    cdef double first = 1 / (1 + exp((centre - low) / scale)), v
    cdef double span = 1 / (1 + exp((centre - high) / scale)) - first
    cdef int lane
    for lane in range(LANES):
        v = first + span * u[lane]
        x[lane] = centre + scale * vector_log(v / (1 - v))
        weight[lane] *= scale * span / (v * (1 - v))


cdef inline void draw_normal(
    const Normal* normal, const_doubles u, const double[::1] window, doubles x, Points* points
) noexcept nogil:
    cdef double value = normal.value, below = normal.inverse_below, above = normal.inverse_above, d
    cdef int lane
    if normal.scale == 0:
        for lane in range(LANES):
            x[lane] = value
        return
    draw_logistic(
        u, normal.centre, normal.scale, window[0], window[window.shape[0] - 1], x, points.weight
    )
    for lane in range(LANES):
        d = (x[lane] - value) * (below if x[lane] < value else above)
        points.ln_weight[lane] -= 0.5 * d * d


cdef inline void draw_background(
    const Flux* flux, const_doubles u, doubles background, Points* points
) noexcept nogil:
    """A known background, or draws of a measured one under its Gamma posterior."""
    cdef double mean = flux.background, shape = mean * flux.background_ratio, factor
    cdef int lane
    if not shape < 1e12:
        for lane in range(LANES):
            background[lane] = mean
        return
    draw_logistic(u, 0, 0.65 * sqrt(shape + 1) / shape, -60, 60, background, points.weight)
    for lane in range(LANES):
        factor = vector_exp(background[lane])
        points.ln_weight[lane] += shape * (background[lane] - factor + 1)
        background[lane] = mean * factor


cdef inline void draw_flux(
    const Flux* flux, const_doubles u, const_doubles u_background, double faintest, Points* points
) noexcept nogil:
    """Eqs. 1 and 2."""
    cdef double signal[LANES]
    cdef double background[LANES]
    cdef double observed = flux.observed, log_unit = flux.log_unit, mean
    cdef int lane
    if flux.scale == 0:
        for lane in range(LANES):
            points.log_flux[lane] = flux.centre
        return
    draw_logistic(u, flux.centre, flux.scale, faintest, 0, points.log_flux, points.weight)
    for lane in range(LANES):
        signal[lane] = vector_exp(2.302585092994046 * (points.log_flux[lane] - log_unit))
    draw_background(flux, u_background, background, points)
    for lane in range(LANES):
        mean = signal[lane] + background[lane]
        points.ln_weight[lane] += observed * (vector_log(mean / observed) + 1) - mean
