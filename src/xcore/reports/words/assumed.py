"""What a run took as known, in sentences that a paper can print. Each is keyed by its topic."""

from collections.abc import Iterable

from xcore.data.assumptions import Assumptions
from xcore.data.galaxies import Galaxies
from xcore.physics.accretion import MASS_RATIO, AccretionRate
from xcore.physics.cosmology import Cosmology
from xcore.physics.gas.obscuration import Absorption
from xcore.physics.host_emission import HostEmission
from xcore.physics.spectrum import Spectrum
from xcore.reports.words import references as cite
from xcore.reports.words.summary import listed
from xcore.response.counts.observed import sky_settings
from xcore.response.counts.uncertain import is_exact

type Topics = dict[str, str]

UNCORRECTED = {"Absorption": "We did not correct L_X for absorption within the galaxies."}
_MASS_FUNCTIONS = {
    "ilbert13": f"of {cite.ILBERT13}",
    "muzzin13": f"of {cite.MUZZIN13}, continued to low masses with the shape of {cite.WEAVER23}",
    "weaver23": f"of {cite.WEAVER23}",
}


def of_luminosities(galaxies: Galaxies) -> Topics:
    """For fits of the galaxies' L_X."""
    exact = is_exact(galaxies.hosts, with_mass=False)
    redshifts = "took the redshifts as exact" if exact else "averaged over each redshift's error"
    return (
        spectrum(galaxies.spectra)
        | UNCORRECTED
        | sky(galaxies)
        | {"Redshifts": f"We {redshifts}."}
        | cosmology(galaxies.cosmology)
    )


def of_rates(galaxies: Galaxies) -> Topics:
    """For fits of the galaxies' λ."""
    assumed = galaxies.assumptions
    errors = "We averaged over the errors of redshift and stellar mass that the catalogue gives."
    if is_exact(galaxies.hosts, with_mass=True):
        errors = "We took the redshifts and stellar masses as exact."
    return (
        accretion_rate(assumed.accretion_rate)
        | spectrum(galaxies.spectra)
        | absorption(assumed.absorption, len({each.band for each in galaxies.spectra}) > 1)
        | stars(assumed.host)
        | sky(galaxies)
        | {"Redshifts and masses": errors}
        | cosmology(assumed.cosmology)
    )


def cosmology(universe: Cosmology) -> Topics:
    text = (
        f"a flat ΛCDM cosmology with H₀ = {universe.h0:g} km/s/Mpc and Ω_m = {universe.omega_m:g}"
    )
    if universe.definition:
        from astropy.cosmology import realizations

        name = universe.to_astropy().name
        text = f"the cosmology {universe!r}"
        if name in realizations.available and Cosmology.of(name) == universe:
            text = f"the {name} cosmology, as astropy defines it"
    return {"Cosmology": f"We adopted {text}."}


def bands(spectra: Iterable[Spectrum]) -> str:
    return listed("{:g}–{:g}".format(*each.band) for each in spectra) + " keV"


def spectrum(spectra: Iterable[Spectrum], luminosities: bool = True) -> Topics:
    spectra = list(spectra)
    indices = listed(f"{each.photon_index:g}" for each in spectra)
    text = (
        f"We took fluxes at {bands(spectra)} to be those of a power law of photon index {indices}"
    )
    return {"Spectrum": text + ", and give L_X at 2–10 keV in the rest frame" * luminosities + "."}


def accretion_rate(rate: AccretionRate) -> Topics:
    bolometric = "25 L_X"
    if rate.bolometric == "marconi":
        bolometric = f"found from L_X with the correction of {cite.MARCONI04}"
    scatter = f"a scatter of {rate.scatter:g} dex" if rate.scatter else "no scatter"
    return {
        "Accretion rate": "The specific accretion rate λ is the bolometric luminosity, which is "
        f"{bolometric}, over the Eddington luminosity of a black hole with {MASS_RATIO:g} of the "
        f"stellar mass, as in {cite.MARCONI03}. We allowed {scatter} in that ratio of masses."
    }


def absorption(gas: Absorption, two_bands: bool) -> Topics:
    if not gas:
        return {
            "Absorption": "We did not correct for absorption, so obscured AGN appear too faint."
        }
    source = f"of {cite.UEDA14}" if gas.name == "ueda14" and not gas.table else f"in “{gas.name}”"
    freedom = ", which we took as exact"
    if gas.uncertainty:
        freedom = ", and our intervals include that distribution's uncertainty"
        freedom = ", which we adjusted to fit the colours between bands" if two_bands else freedom
    return {
        "Absorption": "We averaged over the column density of absorbing gas, N_H, with the "
        f"distribution {source}{freedom}. {absorbed_spectrum(gas)} Luminosities are therefore "
        "those before absorption, and the results are for Compton-thin AGN (log N_H < 24)."
    }


def absorbed_spectrum(gas: Absorption) -> str:
    reflected = f"reflection of strength {gas.reflection:g}" if gas.reflection else "no reflection"
    if gas.uncertainty * gas.reflection_err:
        low, high = (round(gas.reflection_at(sigmas), 1) for sigmas in (-1.645, 1.645))
        reflected += f", whose prior 90 % range of {low:g} to {high:g} is allowed for"
    return (
        f"An AGN emits a power law of photon index {gas.photon_index:g}, which is absorbed with "
        f"the cross-sections of {cite.MORRISON83}, with {100 * gas.scattered:g} % of the light "
        f"scattered around the gas and {reflected}."
    )


def stars(host: HostEmission) -> Topics:
    name = getattr(host.relation, "name", host.relation)
    relation = f"the relation “{name}”" if name else f"the relations of {cite.AIRD17}"
    return {
        "Stars": f"We predicted the X-ray emission of each galaxy's stars from {relation}, with a "
        f"scatter of {host.scatter:g} dex."
    }


def sky(galaxies: Galaxies) -> Topics:
    source, errors = sky_settings(galaxies)["interlopers"], galaxies.background_errors
    unrelated = {
        "blanks": "We measured the light of unrelated sources at blank positions beside the "
        "galaxies, and allowed for it in every aperture.",
        "number counts": "We allowed for unrelated sources in each aperture with the number counts "
        f"of {cite.GEORGAKAKIS08}.",
    }.get(source, "We made no allowance for unrelated sources in the apertures.")
    backgrounds = []
    if None in errors:
        backgrounds.append("allowed for the Poisson error of each measured background")
    if source == "blanks" and any(error != 0 for error in errors):
        backgrounds.append("calibrated the backgrounds' scale with the blank positions")
    elif any(errors):
        shares = listed(f"{100 * error:g} %" for error in errors if error)
        backgrounds.append(f"allowed for an error of {shares} in each field's background")
    background = listed(backgrounds or ["took the backgrounds as exact"])
    return {"Unrelated sources": unrelated, "Background": f"We {background}."}


def mass_function(name: str, with_errors: bool = False) -> Topics:
    source = _MASS_FUNCTIONS.get(name, f"in “{name}”")
    errors = ", and our intervals include its uncertainty" * with_errors
    return {"Mass function": f"We adopted the galaxy stellar mass function {source}{errors}."}


def of_detections(assumed: Assumptions) -> Topics:
    """What a catalogue of detected sources holds besides AGN."""
    allowed = f"We allowed for normal galaxies by their luminosity function from {cite.AIRD15}"
    galaxies = {
        "hosts": f"{allowed}, whose amplitude we fitted in each survey.",
        "paper": f"{allowed}, which we held fixed.",
        "none": "We took none of the sources to be a normal galaxy.",
    }
    return {
        "Normal galaxies": galaxies[assumed.normal_galaxies],
        "Outliers": "We let a small share of the sources be spurious or have a wrong redshift, "
        f"with fluxes that follow the number counts of {cite.GEORGAKAKIS08}.",
    }
