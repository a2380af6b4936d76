"""Each benchmark times xcore and a peer in the same run, and prints their ratio at the end."""

import os
import time

import pytest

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
