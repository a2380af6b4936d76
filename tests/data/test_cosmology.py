import numpy as np
import pytest
from astropy import cosmology as astropy
from numpy.testing import assert_allclose, assert_array_equal

from xcore import Assumptions, Cosmology, InputError, MassFunction
from xcore.physics.published.mass_functions import PUBLISHED, published_mass_function

UNIVERSES = {
    "plain": astropy.FlatLambdaCDM(67, 0.25),
    "matter only": astropy.FlatLambdaCDM(50, 1.0),
    "Planck18": astropy.Planck18,
    "WMAP9": astropy.WMAP9,
    "open": astropy.LambdaCDM(70, 0.3, 0.5),
    "closed": astropy.LambdaCDM(70, 0.35, 0.8, Tcmb0=2.725),
    "w0wa": astropy.w0waCDM(68, 0.31, 0.65, w0=-0.8, wa=-0.7),
    "wpwa": astropy.FlatwpwaCDM(68, 0.31, wp=-0.9, wa=0.2, zp=0.5),
}


@pytest.mark.parametrize("theirs", UNIVERSES.values(), ids=UNIVERSES)
def test_against_astropy(theirs):
    ours, z = Cosmology.of(theirs), np.array([0.003, 0.05, 0.5, 1.7, 6.0, 20.0])
    assert ours.to_astropy().is_equivalent(theirs)
    for found, expected in [
        (ours.comoving_distance(z), theirs.comoving_transverse_distance(z)),
        (ours.luminosity_distance(z), theirs.luminosity_distance(z)),
        (ours.volume_element(z), theirs.differential_comoving_volume(z)),
        (ours.comoving_volume(z), theirs.comoving_volume(z) / (4 * np.pi)),
        (ours.age([0, *z]), theirs.age([0, *z])),
    ]:
        assert_allclose(found, expected.value, rtol=3e-6)
    assert ours.luminosity_distance(0) == ours.comoving_volume(0) == 0


def test_an_unknown_name_lists_the_known():
    with pytest.raises(InputError, match="Planck18"):
        Cosmology.of("Planck19")


def test_the_default_mass_function_is_as_published():
    first = MassFunction.from_schechter("", [0.2, 0.5], [[10.88, 1.68e-3, -0.69, 0.77e-3, -1.42]])
    assert_array_equal(Assumptions().psi.log_density[:1], first.log_density)


@pytest.mark.parametrize("name", PUBLISHED)
def test_rescaling_keeps_the_galaxies_on_the_sky_above_a_flux(name):
    def numbers(universe, psi):
        z = (psi.z_edges[1:] + psi.z_edges[:-1])[:, None] / 2
        distances = universe.luminosity_distance(z) / published.luminosity_distance(z)
        log_mass = np.arange(10, 12, 0.01) + 2 * np.log10(distances.value)
        return psi(log_mass, z).sum(axis=1) * np.diff(universe.comoving_volume(psi.z_edges).value)

    published, other = astropy.FlatLambdaCDM(70, 0.3), astropy.LambdaCDM(60, 0.2, 0.5)
    as_published = published_mass_function(name)
    rescaled = Assumptions(cosmology=other, mass_function=name).psi
    assert_allclose(numbers(other, rescaled), numbers(published, as_published), rtol=1e-3)
    assert Assumptions(cosmology=other, mass_function=as_published).psi is as_published
