"""What the processor and the operating system can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma"))
    #define HAS_AVX512 (HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512bw"))
    """
    bint HAS_AVX2, HAS_AVX512


def instruction_sets():
    """The vector instruction sets that run here, best first."""
    return [name for name, runs in [("avx512", HAS_AVX512), ("avx2", HAS_AVX2)] if runs]
