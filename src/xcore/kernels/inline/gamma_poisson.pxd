# A17 eq. 21 for one galaxy. With x = k L_j and p = x / (1 + x),
#
#     w_j = (1 − p)^α Σ_S c_S p^S,    c_S = B(N − S) Γ(S + α) / (Γ(α) S!),
#
# where B is the distribution of the background counts. The c_S are positive and the same for
# every component, so one Horner loop serves them all.

from libc.math cimport INFINITY, M_PI, fmax, lgamma, log, log1p

from xcore.kernels.inline.vector cimport const_doubles, doubles, vector_exp, vector_log

cdef enum:
    NARROW = 48  # a Gamma shape that is 0.06 dex wide, and whose power takes six products


cdef struct Galaxy:
    double counts
    double alpha
    # B(n) / B(n − 1) = (first + growth × (n − 1)) / n. A known background is Poisson, with no
    # growth. A measured one is negative binomial.
    double first
    double growth


cdef inline double stirling_error(double x) noexcept nogil:
    """ln Γ(x) less Stirling's formula, to 1e-16 for x ≥ 30."""
    cdef double t = 1 / (x * x)
    return (1.0 / 12 - t * (1.0 / 360 - t * (1.0 / 1260 - t / 1680))) / x


cdef inline double ln_binomial_series(double n, double shape) noexcept nogil:
    """ln [Γ(n + shape) / (Γ(shape) n!)], free of the cancellation at large arguments."""
    if n == 0:
        return 0
    cdef double large = fmax(n + 1, shape)
    cdef double small = shape if shape <= n + 1 else n + 1
    cdef double top = n + shape
    if large < 31:
        return lgamma(top) - lgamma(shape) - lgamma(n + 1)
    return (
        (large - 0.5) * log1p((small - 1) / large) + (small - 1) * (log(top) - 1)
        + stirling_error(top) - stirling_error(large) - lgamma(small)
    )


cdef inline double ln_background(const Galaxy* galaxy, double n) noexcept nogil:
    """ln B(n)."""
    cdef double mean = galaxy.first, growth = galaxy.growth
    if growth > 0:
        return (
            ln_binomial_series(n, mean / growth) + mean / growth * log1p(-growth) + n * log(growth)
        )
    if n == 0:
        return -mean
    if n < 30 or mean < 0.5 * n:
        return n * log(mean) - mean - lgamma(n + 1)
    return n * log1p((mean - n) / n) + (n - mean) - 0.5 * log(2 * M_PI * n) - stirling_error(n)


cdef inline double rise(const Galaxy* galaxy, double s) noexcept nogil:
    """The numerator of c_(S+1) / c_S."""
    return (s + galaxy.alpha) * (galaxy.counts - s)


cdef inline double fall(const Galaxy* galaxy, double s) noexcept nogil:
    """The denominator of c_(S+1) / c_S."""
    return (s + 1) * (galaxy.first + galaxy.growth * (galaxy.counts - s - 1))


cdef inline double largest_term(const Galaxy* galaxy, double p) noexcept nogil:
    """The S at which c_S p^S peaks, by bisection.

    Shapes under 1 can give a second peak, so they are raised to 1 for the search. That changes the
    terms by at most a factor of about N, far less than the range that is summed.
    """
    cdef Galaxy concave = Galaxy(
        galaxy.counts, fmax(galaxy.alpha, 1), fmax(galaxy.first, galaxy.growth), galaxy.growth
    )
    cdef long low = 0, high = <long>galaxy.counts, middle
    while low < high:
        middle = (low + high) // 2
        if p * rise(&concave, middle) >= fall(&concave, middle):
            low = middle + 1
        else:
            high = middle
    return low


cdef inline double sum_terms(
    const Galaxy* galaxy, double tilt, const_doubles p, Py_ssize_t size, doubles out, double* lowest
) noexcept nogil:
    """Sum the terms that matter at p = `tilt`, for each `p` given in units of it.

    Leaves Σ_S (t_S / t) p^(S − lowest) in `out`, with t the largest term t_S = c_S tilt^S, and
    returns ln t. Terms under 1e-45 t are left out.
    """
    cdef double peak = largest_term(galaxy, tilt)
    cdef double s = peak, term = 1, following
    cdef Py_ssize_t j
    while s < galaxy.counts:
        following = term * (tilt * rise(galaxy, s) / fall(galaxy, s))
        if following < 1e-45:
            break
        term = following
        s += 1
    for j in range(size):
        out[j] = term
    while s > 0:
        term *= fall(galaxy, s - 1) / (tilt * rise(galaxy, s - 1))
        if term < 1e-45 and s <= peak:
            break
        s -= 1
        for j in range(size):
            out[j] = out[j] * p[j] + term
    lowest[0] = s
    return ln_background(galaxy, galaxy.counts - peak) + ln_binomial_series(peak, galaxy.alpha)


cdef inline double ln_weight(const Galaxy* galaxy, double x) noexcept nogil:
    """ln w of one component, summed around its own largest term."""
    cdef double one = 1, p = x / (1 + x), total, lowest
    cdef double ln_peak = sum_terms(galaxy, p, &one, 1, &total, &lowest)
    return ln_peak + log(total) - largest_term(galaxy, p) * log1p(1 / x) - galaxy.alpha * log1p(x)


cdef inline void ln_weights(
    const Galaxy* galaxy,
    double gain,
    const_doubles scales,
    Py_ssize_t size,
    double depth,
    doubles p,
    doubles out,
) noexcept nogil:
    """ln w of every component: exact down to `depth` below the largest, and under that if not."""
    cdef double lowest, x, inverse, rounded, best = -INFINITY, alpha = galaxy.alpha
    cdef Py_ssize_t j
    for j in range(size):
        x = gain * scales[j]
        p[j] = x / (1 + x)
    cdef double ln_peak = sum_terms(galaxy, 1, p, size, out, &lowest)
    for j in range(size):
        out[j] = ln_peak + vector_log(out[j]) - alpha * vector_log(1 + gain * scales[j])
    if lowest == 0:
        return
    for j in range(size):
        # −ln p = log1p(1 / x). Its rounding is put back, since `lowest` may be 10⁷.
        inverse = 1 / (gain * scales[j])
        rounded = 1 + inverse
        out[j] -= lowest * (vector_log(rounded) + (inverse - (rounded - 1)) / rounded)
    # The terms left out below `lowest` add less than 1e-40 t, so 1e-12 of a weight above `safe`.
    cdef double missed = ln_peak - 92, safe = missed + 28
    for j in range(size):
        best = out[j] if out[j] > best else best
    if missed < best - depth:
        return
    for j in range(size):
        if out[j] < safe:
            out[j] = ln_weight(galaxy, gain * scales[j])


cdef inline void narrow_weights(
    const Galaxy* galaxy,
    double gain,
    const_doubles scales,
    Py_ssize_t size,
    double least,
    doubles p,
    doubles out,
) noexcept nogil:
    """w itself, for components of shape NARROW: at least `least`, and exact well above that."""
    cdef double lowest, q, peak
    cdef Py_ssize_t j
    for j in range(size):
        q = gain * scales[j]
        p[j] = q / (1 + q)
    peak = vector_exp(sum_terms(galaxy, 1, p, size, out, &lowest))
    if lowest == 0:
        for j in range(size):
            q = 1 - p[j]
            q *= q * q
            q *= q
            q *= q
            q *= q
            out[j] = peak * out[j] * (q * q) + least
        return
    ln_weights(galaxy, gain, scales, size, 40, p, out)
    for j in range(size):
        out[j] = vector_exp(out[j]) + least
