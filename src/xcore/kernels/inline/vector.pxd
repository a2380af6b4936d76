# exp and log without calls or branches, so that a loop that uses them vectorises.
# Both are good to a few units in the last place.

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef extern from *:
    """
    typedef float *__restrict__ floats;
    typedef const float *__restrict__ const_floats;
    typedef double *__restrict__ doubles;
    typedef const double *__restrict__ const_doubles;
    #if defined(__AVX512F__)
    #define REGISTER 16
    #elif defined(__AVX2__)
    #define REGISTER 8
    #else
    #define REGISTER 4
    #endif
    typedef float Register __attribute__((vector_size(4 * REGISTER), aligned(4), may_alias));
    #define inverse(x) (1 / (x))
    #define filled(x) ((Register){0} + (float)(x))
    """
    # One register of floats, for the loops that the compiler does not reliably vectorise.
    enum: REGISTER
    ctypedef float Register
    Register inverse(Register x) noexcept nogil
    Register filled(float x) noexcept nogil
    # Pointers that overlap no other argument.
    ctypedef float* floats
    ctypedef const float* const_floats
    ctypedef double* doubles
    ctypedef const double* const_doubles


cdef inline uint64_t bits_of(double x) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &x, 8)
    return bits


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef double x
    memcpy(&x, &bits, 8)
    return x


cdef inline double vector_exp(double x) noexcept nogil:
    """exp(x), with x held to ±700 so that the result is a normal number."""
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    # Adding 1.5 × 2⁵² rounds to an integer and leaves it in the low bits.
    cdef double shifted = x * 1.4426950408889634 + 6755399441055744.0
    cdef double n = shifted - 6755399441055744.0
    cdef double r = (x - n * 0.6931471803691238) - n * 1.9082149292705877e-10
    cdef double r2 = r * r
    cdef double even = 1.0 + r2 * (1.0 / 2 + r2 * (1.0 / 24 + r2 * (1.0 / 720 + r2 * (
        1.0 / 40320 + r2 * (1.0 / 3628800 + r2 * (1.0 / 479001600))))))
    cdef double odd = 1.0 + r2 * (1.0 / 6 + r2 * (1.0 / 120 + r2 * (1.0 / 5040 + r2 * (
        1.0 / 362880 + r2 * (1.0 / 39916800)))))
    return (even + r * odd) * from_bits((bits_of(shifted) + 1023) << 52)


cdef inline float single_exp(float x) noexcept nogil:
    """The same in single precision, with twice the lanes, for x up to 88. It is held above −80."""
    x = x if x > <float>-80 else <float>-80
    cdef float shifted = x * <float>1.442695041 + <float>12582912.0, scale
    cdef float n = shifted - <float>12582912.0
    cdef float r = (x - n * <float>0.693145751953125) - n * <float>1.42860682e-6
    cdef float tail = <float>(1.0 / 24) + r * (<float>(1.0 / 120) + r * <float>(1.0 / 720))
    cdef uint32_t bits
    memcpy(&bits, &shifted, 4)
    bits = (bits + 127) << 23
    memcpy(&scale, &bits, 4)
    tail = <float>0.5 + r * (<float>(1.0 / 6) + r * tail)
    return scale * (<float>1 + r * (<float>1 + r * tail))


cdef inline double vector_log(double x) noexcept nogil:
    """ln x for a positive normal x; about −709 for zero."""
    # Split x into 2ⁿ m, with m between √½ and √2.
    cdef uint64_t bits = bits_of(x) + <uint64_t>0x00095f619980c433
    cdef double n = from_bits((bits >> 52) | <uint64_t>0x4330000000000000) - 4503599627371519.0
    cdef double m = from_bits((bits & <uint64_t>0x000fffffffffffff) + <int64_t>0x3fe6a09e667f3bcd)
    cdef double s = (m - 1.0) / (m + 1.0)
    cdef double t = s * s
    cdef double t2 = t * t
    cdef double even = 1.0 + t2 * (1.0 / 5 + t2 * (1.0 / 9 + t2 * (1.0 / 13 + t2 * (1.0 / 17))))
    cdef double odd = 1.0 / 3 + t2 * (1.0 / 7 + t2 * (1.0 / 11 + t2 * (1.0 / 15 + t2 * (1.0 / 19))))
    return n * 0.6931471805599453 + 2.0 * s * (even + t * odd)
