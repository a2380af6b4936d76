"""Compiles the kernels once per instruction set; xcore.kernels picks one at run time.

Cython's code for memory views is most of a module, so it is compiled once, as a module of its own.
"""

import os
import platform
import shutil
import subprocess
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CHECKED = os.environ.get("XCORE_BOUNDS_CHECKS") == "1"
# Neither of the -fno flags changes a result. They let loops with sqrt or a select vectorise.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mprefer-vector-width=512"]
SHARED = "xcore.kernels._views"
ONCE = {SHARED, "xcore.kernels._cpu"}
X86 = platform.machine().lower() in {"x86_64", "amd64"}
VARIANTS = {"avx2": AVX2, "avx512": AVX512} if X86 and not CHECKED else {}


class Build(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self):
        version = subprocess.check_output([self.compiler.compiler_so[0], "--version"], text=True)
        if "clang" not in version:
            # GCC would fuse two passes of an outer loop into an inner one that it cannot vectorise.
            self.compiler.compiler_so.append("-fno-loop-unroll-and-jam")
        super().build_extensions()

    def copy_extensions_to_source(self):
        for variant in VARIANTS:
            Path("src/xcore/kernels", f"_{variant}").mkdir(exist_ok=True)
        super().copy_extensions_to_source()


def rebuilt_for(variant, extension):
    """The same C source with other flags, copied so that it gets its own object file."""
    source = Path(extension.sources[0])
    copy = Path("build", variant, source.name)
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, copy)
    return Extension(
        f"xcore.kernels._{variant}.{source.stem}",
        [copy.as_posix()],
        extra_compile_args=FLAGS + VARIANTS[variant],
    )


portable = cythonize(
    [
        Extension(SHARED, ["src/xcore/kernels/_views.c"], extra_compile_args=["-O1", "-g0"]),
        Extension("*", ["src/xcore/**/_*.pyx"], extra_compile_args=FLAGS),
    ],
    shared_utility_qualified_name=SHARED,
    build_dir="build/checked" if CHECKED else "build/cython",
    include_path=["src"],
    compiler_directives={
        "language_level": 3,
        "boundscheck": CHECKED,
        "initializedcheck": CHECKED,
        "wraparound": False,
        "cdivision": True,
        "cpow": True,
        "auto_pickle": False,
    },
)
vector = [rebuilt_for(v, e) for v in VARIANTS for e in portable if e.name not in ONCE]
setup(ext_modules=portable + vector, cmdclass={"build_ext": Build})
