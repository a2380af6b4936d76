"""Long checks of the unbinned main sequence: `python calibration/sequence.py`."""

import time
from functools import partial

import numpy as np

import xcore
from xcore.physics.relations import BROKEN_SEQUENCE, MAIN_SEQUENCE_A17
from xcore.simulate.galaxies import PowerLawAgn


def log_normal_agn(log_mass, z, rng):
    """A separate hump at a fixed luminosity, in a share of galaxies that grows with mass."""
    active = rng.random(len(z)) < 0.06 * 10 ** (0.4 * (log_mass - 10))
    return active * 10 ** rng.normal(42.8, 0.6, len(z))


def fixed_power_law_agn(log_mass, z, rng):
    """The same power law in every galaxy, with hard ends."""
    return PowerLawAgn(fraction=0.1, evolution=0, slope=-0.6, log_range=(41.5, 45))(0 * z, z, rng)


def tied_agn(start, log_mass, z, rng):
    """A power law that begins abruptly, ``start`` dex above A17's sequence."""
    excess = PowerLawAgn(evolution=0, log_range=(start, start + 3))(0 * z, z, rng)
    return excess * 10 ** MAIN_SEQUENCE_A17(log_mass=log_mass, z=z)


TAILS = {
    "power law in L/M": PowerLawAgn(),
    "shallow, from λ = 0.01": PowerLawAgn(fraction=0.06, slope=-0.3, log_range=(32, 34.3)),
    "log-normal hump": log_normal_agn,
    "power law in L": fixed_power_law_agn,
    "from the sequence": partial(tied_agn, 0.0),
    "from 0.5 dex above it": partial(tied_agn, 0.5),
    "none": PowerLawAgn(fraction=0),
    "faint, in every galaxy": PowerLawAgn(
        fraction=1, evolution=0, slope=-0.6, log_range=(29.5, 34)
    ),
}
TRUTHS = [(40.76, 0.63, 3.79, 0.25), (40.55, 0.85, 3.0, 0.35), (41.0, 0.45, 4.3, 0.18)]


def recovery(truth, tail, seed, count=100_000, **options):
    """The fitted a, b, c and scatter less the true ones, and the fit."""
    relation = MAIN_SEQUENCE_A17.with_values(**dict(zip("abc", truth[:3], strict=True)))
    table = xcore.simulate_galaxies(count, seed=seed, relation=relation, scatter=truth[3], agn=tail)
    fit = xcore.fit_sequence(table, seed=seed, **options)
    return np.array(fit.to_table()["value"]) - truth, fit


def ln_bayes_factor(truth, seed, count=100_000, sampler="importance"):
    """ln Z of the broken sequence less that of the straight one."""
    galaxies = xcore.read_galaxies(xcore.simulate_galaxies(count, seed=seed, relation=truth))
    straight, broken = (
        xcore.fit_sequence(galaxies, form, seed=seed, sampler=sampler, check=False)
        for form in (MAIN_SEQUENCE_A17, BROKEN_SEQUENCE)
    )
    return broken.ln_evidence - straight.ln_evidence


def report_recovery():
    print("fitted less true a, b, c and scatter; their errors; p of the predictive check")
    for index, (name, tail) in enumerate(TAILS.items()):
        for number, truth in enumerate(TRUTHS):
            start = time.perf_counter()
            offsets, fit = recovery(truth, tail, seed=10 * index + number)
            print(
                f"{name:24}{truth!s:27}",
                *(f"{offset:+.3f}" for offset in offsets),
                " ±",
                *(f"{error:.3f}" for error in fit.to_table()["error"]),
                f" p {fit.check.p_value:.2f}  {time.perf_counter() - start:.1f} s",
                fit.diagnostics.evaluations,
                *fit.problems,
            )


def report_coverage(repeats=40):
    print("galaxies, samples that gave a measurement, rms of (fitted − true) / error for each")
    for count in (300, 3000):
        cases = [(TRUTHS[i % 3], list(TAILS.values())[i % 7], 100 + i) for i in range(repeats)]
        results = [recovery(*case, count, check=False) for case in cases]
        pulls = [
            offsets / fit.to_table()["error"].data for offsets, fit in results if not fit.problems
        ]
        print(
            count, f"{len(pulls)} of {repeats}", np.sqrt(np.mean(np.square(pulls), axis=0)).round(2)
        )


def report_evidence():
    bent = BROKEN_SEQUENCE.with_values(b_low=0.8, b_high=0.45)
    for name, truth in [("straight", MAIN_SEQUENCE_A17), ("broken", bent)]:
        factors = [ln_bayes_factor(truth, seed) for seed in range(3)]
        small = [ln_bayes_factor(truth, 0, 10_000, each) for each in ("importance", "ultranest")]
        print(f"{name} truth: ln Z(broken) − ln Z(straight) =", np.round(factors, 1), end=" ")
        print("and on 10,000 galaxies, by both samplers,", np.round(small, 1))


if __name__ == "__main__":
    report_recovery()
    report_coverage()
    report_evidence()
