import pickle

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM, Planck18
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

import xcore
from xcore import AccretionRate, Assumptions, HostEmission, InputError
from xcore.data.surveys.config import as_surveys
from xcore.io.store import Stored
from xcore.physics.relations import MAIN_SEQUENCE_A17
from xcore.simulate.agn import simulate_surveys

BINS = {"z": [0.5, 1], "log_mass": [10, 11]}
MARCONI = AccretionRate(bolometric="marconi", scatter=0.38)
FITS = {
    "distribution": xcore.fit_distribution,
    "rates": xcore.fit_rates,
    "sequence": lambda galaxies, **how: xcore.fit_sequence(galaxies, check=False, **how),
    "bins": lambda galaxies, **how: xcore.fit_bins(galaxies, BINS, **how),
    "survey": lambda galaxies, **how: xcore.analyse_survey(galaxies, BINS, **how),
}


@pytest.fixture(scope="module")
def table():
    return xcore.simulate_galaxies(600, z_range=(0.5, 1), mass_range=(10, 11))


@pytest.fixture(scope="module")
def survey():
    return survey_of()


def survey_of(**options):
    sources = {"flux": np.geomspace(3e-15, 3e-14, 30), "z": np.linspace(0.3, 2.5, 30)}
    curve = {"flux": [1e-15, 1e-14, 1e-11], "area": [0, 0.05, 0.05]}
    return xcore.read_survey(sources, curve, band=(0.5, 2), **options)


@pytest.mark.parametrize("name", FITS)
def test_assumptions_reach_every_fit_and_are_kept(table, name, tmp_path):
    table = xcore.simulate_galaxies(10_000) if name == "sequence" else table
    fit = FITS[name](table, assumptions=Assumptions(cosmology=Planck18, photon_index=1.6))
    read_so = FITS[name](xcore.read_galaxies(table, cosmology="planck18", photon_index=1.6))
    assert str(fit.to_table()) == str(read_so.to_table()) != str(FITS[name](table).to_table())
    copies = [fit]
    if name not in ("bins", "survey"):
        fit.write(tmp_path / "fit.fits")
        copies += [xcore.read_result(tmp_path / "fit.fits"), pickle.loads(pickle.dumps(fit))]
        assert len(str(Stored.read(tmp_path / "fit.fits").settings["assumptions"])) < 1000
    for copy in copies:
        assert copy.assumptions.cosmology.to_astropy().is_equivalent(Planck18)
        assert (copy.assumptions["h0"], copy.assumptions["band"]) == (67.66, [0.5, 2.0])
        assert "Planck18" in copy.to_table().meta["cosmology"]
        assert ("host_scatter" in copy.to_table().meta) == (name == "rates")


def test_what_is_not_stated_is_not_reset(table):
    galaxies = xcore.read_galaxies(table, h0=67, photon_index=1.4)
    given = pickle.loads(pickle.dumps(Assumptions(accretion_rate=MARCONI)))
    kept = xcore.fit_rates(galaxies, assumptions=given, host=HostEmission(scatter=0.2)).assumptions
    assert (kept["h0"], kept.photon_index, kept.host.scatter) == (67, 1.4, 0.2)
    assert kept.accretion_rate == MARCONI


def test_a_fit_does_not_hand_its_band_to_another_table(table):
    soft = xcore.fit_rates(table).assumptions
    hard = xcore.fit_rates(Table(table, meta={"band": "2,7"}), assumptions=soft)
    assert hard.assumptions["band"] == [2, 7]


def test_one_thing_given_in_two_ways(table):
    same = Assumptions(cosmology=FlatLambdaCDM(67, 0.3))
    assert xcore.read_galaxies(table, h0=67, assumptions=same).cosmology.h0 == 67
    default, steep = Assumptions(cosmology=xcore.Cosmology()), Assumptions(photon_index=2.2)
    for conflict in (
        lambda: xcore.read_galaxies(table, h0=67, cosmology=Planck18),
        lambda: xcore.read_galaxies(table, cosmology=Planck18, assumptions=default),
        lambda: xcore.fit_distribution(xcore.read_galaxies(table, h0=67), assumptions=default),
        lambda: xcore.fit_bins(xcore.read_galaxies(table, h0=70), assumptions=same),
        lambda: xcore.fit_sequence(xcore.read_galaxies(table, photon_index=2), assumptions=steep),
        lambda: as_surveys(survey_of(photon_index=1.9), steep),
        lambda: xcore.fit_rates(
            table, host=HostEmission(), assumptions=Assumptions(host=HostEmission(scatter=0.1))
        ),
    ):
        with pytest.raises(InputError, match="both"):
            conflict()


def test_an_assumed_photon_index_reaches_a_survey(survey):
    (assumed,) = as_surveys(survey, Assumptions(photon_index=1.4))
    read_so = survey_of(photon_index=1.4)
    assert assumed.spectrum == read_so.spectrum != survey.spectrum
    assert assumed.sky_numbers == read_so.sky_numbers
    assert as_surveys([read_so], Assumptions()) == [read_so]


def test_arguments_of_the_wrong_kind(table, survey):
    for wrong, remedy in [
        (lambda: xcore.fit_rates(table, assumptions=Planck18), "xcore.Assumptions"),
        (lambda: as_surveys(survey, {"h0": 67}), "xcore.Assumptions"),
        (lambda: Assumptions(accretion_rate="marconi"), "xcore.AccretionRate"),
        (lambda: Assumptions(cosmology=67), "Planck18"),
        (lambda: Assumptions(photon_index="steep"), "1.9"),
        (lambda: Assumptions(mass_function=3), "weaver23"),
        (lambda: xcore.fit_rates(table, host=0.3), "xcore.HostEmission"),
        (lambda: xcore.fit_rates(survey), "fit_accretion"),
        (lambda: xcore.fit_bins([survey]), "fit_accretion"),
        (lambda: xcore.fit_xlf(xcore.read_galaxies(table)), "fit_rates"),
    ]:
        with pytest.raises(InputError, match=remedy):
            wrong()


def test_a_stored_host_relation_is_not_mistaken_for_the_default(table, tmp_path):
    fit = xcore.fit_rates(table, host=HostEmission(relation=MAIN_SEQUENCE_A17))
    fit.write(tmp_path / "fit.fits")
    stored = xcore.read_result(tmp_path / "fit.fits").assumptions
    assert stored == fit.assumptions
    with pytest.raises(InputError, match="Relation itself"):
        xcore.fit_rates(table, assumptions=stored)


def test_a_resumed_run_notices_other_assumptions(table, tmp_path):
    def run(**stated):
        how = {"quantity": "lambda", "assumptions": Assumptions(**stated), "keep": tmp_path}
        return xcore.fit_bins(table, BINS, **how)

    first, again = (run(cosmology=Planck18, accretion_rate=MARCONI) for _ in range(2))
    assert (first.reused, again.reused) == (0, 1)
    assert again.fits[0].assumptions == first.assumptions
    assert_array_equal(*(each.per_galaxy().as_array() for each in (first, again)))
    assert run(cosmology="Planck15", accretion_rate=MARCONI).reused == 0


def test_p_of_lambda_does_not_depend_on_h0(tmp_path):
    """L_X and M both scale as H0⁻², and the number of galaxies on the sky stays."""
    mock = simulate_surveys(seed=0)
    usual = xcore.fit_accretion(mock.surveys(), assumptions=Assumptions(normal_galaxies="none"))
    for catalogue in mock.catalogues:
        catalogue["log_mass"] += 2 * np.log10(70 / 55)
    cosmology = xcore.Cosmology(h0=55)

    def shift(**stated):
        assumptions = Assumptions(cosmology=cosmology, normal_galaxies="none", **stated)
        xcore.fit_accretion(mock.surveys(), assumptions=assumptions).write(tmp_path / "fit.fits")
        fit = xcore.read_result(tmp_path / "fit.fits")
        assert_array_equal(fit.assumptions.psi.log_density, assumptions.psi.log_density)
        ratios = (fit.density.band[1] / usual.density.band[1])[usual.density.constrained]
        return np.median(np.log10(ratios))

    assert abs(shift()) < 0.02
    assert abs(shift(mass_function=Assumptions().psi)) > 0.06


@pytest.mark.parametrize("command", ["fit", "sequence", "accretion", "xlf"])
def test_commands_take_a_cosmology(command, xcore_command, tmp_path):
    source, more = tmp_path / "galaxies.fits", []
    if command in ("accretion", "xlf"):
        source = simulate_surveys().write(tmp_path / "surveys")
    else:
        xcore.simulate_galaxies(10_000).write(source)
    if command == "fit":
        more = ["--quantity", "lambda", "--bolometric", "marconi", "--scatter", 0.38]
        more += ["--z-bins", "0.5,1", "--mass-bins", "10,11"]
    arguments = [command, source, "--out", tmp_path / "out", "--no-report", *more]
    code, printed = xcore_command(*arguments, "--cosmology", "Planck18", "--h0", 70)
    assert (code, "not both" in printed) == (2, True)
    assert xcore_command(*arguments, "--cosmology", "Planck18")[0] == 0
    name = {"fit": "duty_cycles", "sequence": "main_sequence"}.get(command, command)
    meta = Table.read(tmp_path / "out" / f"{name}.ecsv").meta
    assert_allclose([meta["h0"], meta["omega_m"]], [67.66, 0.30966])
    assert "Planck18" in meta["cosmology"]
    if command == "fit":
        assert (meta["bolometric"], meta["scatter"]) == ("marconi", 0.38)
        code, printed = xcore_command("fit", source, "--out", tmp_path / "lx", "--scatter", 0.38)
        assert (code, "lambda only" in printed) == (2, True)
