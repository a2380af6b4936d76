"""Each benchmark times xcore and a peer in the same run, and prints their ratio at the end."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from peers import numpyro_on

# NumPyro runs one chain per device, and this must be set before JAX starts.
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

_LINES = []


@pytest.fixture
def report(benchmark):
    """Records a figure in the benchmark's saved data and in the closing summary."""

    def record(label, value, unit=""):
        benchmark.extra_info[label] = value
        _LINES.append(f"{benchmark.name:<52} {label:<40} {value:>10.4g} {unit}")

    return record


@pytest.fixture
def versus(benchmark, report):
    """Reports our median time, a peer's seconds, and how many times faster we were."""

    def compare(peer, seconds):
        ours = benchmark.stats.stats.median
        report("xcore", ours, "s")
        report(peer, seconds, "s")
        report(f"speed-up over {peer}", seconds / ours, "x")

    return compare


@pytest.fixture(scope="session")
def stopwatch():
    """The shortest of some calls of a function, in seconds."""

    def shortest(function, repeats=1):
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
        return min(times)

    return shortest


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("against the peers")
    for line in _LINES:
        terminalreporter.write_line(line)


@pytest.fixture(scope="session")
def numpyro_seconds():
    """NumPyro's best of two on the 7,000-galaxy reference bin: the unit of the time budgets."""
    import xcore

    fit = xcore.fit_distribution(Path(__file__).parents[1] / "tests/reference/bright_bin.csv")
    return min(numpyro_on(fit, seed)[0] for seed in range(2))


@pytest.fixture
def command(benchmark, report, tmp_path):
    """Times one run of the command line, into a new folder, and reports its peak memory."""

    def run(*arguments, program=("-m", "xcore")):
        # Through a small parent, since a child's peak memory starts from its parent's.
        script = (
            "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
            "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        )
        line = [sys.executable, "-c", script, sys.executable, *program, *map(str, arguments)]
        options = {"check": True, "capture_output": True, "text": True, "cwd": tmp_path}
        done = benchmark.pedantic(subprocess.run, (line,), options)
        report("xcore", benchmark.stats.stats.median, "s")
        report("peak memory", int(done.stdout.split()[-1]) / 2**20, "GiB")
        return benchmark.stats.stats.median

    return run
