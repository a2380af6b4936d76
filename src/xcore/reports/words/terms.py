"""The terms that a report explains, if it uses them."""

import re

_TERMS = {
    "A17": "This is Aird et al. (2017), whose equations and figures are cited by number.",
    "G17": "This is Georgakakis et al. (2017).",
    "AGN": "An active galactic nucleus is a galaxy's central black hole while it accretes.",
    "aperture": "This is the small circle about a galaxy in which its photons are counted.",
    "area curve": "This is the area of sky in which a survey would detect a source of each flux.",
    "blank position": "This is an aperture beside a galaxy. It shows what an empty one holds.",
    "Compton-thin": "Such an AGN lies behind under 10²⁴ atoms per cm² of gas. Thicker gas lets "
    "almost no X-rays under 10 keV escape.",
    "cosmic variance": "This is the scatter between fields that the clustering of galaxies causes.",
    "dex": "One dex is a factor of ten. Every log is to base ten.",
    "effective sample": "This, the ESS, is how many independent draws a sampler's are worth.",
    "evidence": "This, Z, is the probability of the data under a model. It compares models.",
    "L_X": "This is the luminosity at 2–10 keV in the rest frame, in erg/s.",
    "λ": "The specific accretion rate is an AGN's luminosity over its galaxy's stellar mass, "
    "scaled to be about the Eddington ratio.",
    "log M": "M is a galaxy's stellar mass, in solar masses.",
    "normal galaxies": "These are detected sources whose X-rays come from stars, not from an AGN.",
    "posterior": "This is the probability of each answer, given the data and the prior.",
    "prior": "This is what a fit assumes before it sees the data.",
    "R-hat": "This compares a sampler's independent chains, which agree if it is under 1.01.",
    "replicas": "These are mock data drawn from the fit. A small p says that the real data are "
    "unlike them.",
    "SFR": "This is the star-formation rate, in solar masses per year.",
    "tail": "The AGN tail is the galaxies whose AGN outshine their stars.",
}


def used_in(text: str) -> dict[str, str]:
    """Those that occur in a text, each with its meaning."""
    return {term: meaning for term, meaning in _TERMS.items() if re.search(rf"\b{term}", text)}
