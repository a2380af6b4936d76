"""X-ray selected AGN: accretion-rate distributions and luminosity functions (G17).

G17 is Georgakakis et al. (2017), MNRAS 471, 1976.
"""

from xcore.agn.accretion import fit_accretion
from xcore.agn.luminosity import fit_xlf
from xcore.agn.parametric import fit_parametric
from xcore.agn.residuals import survey_residuals
from xcore.data.assumptions import Assumptions
from xcore.data.surveys.config import read_surveys
from xcore.data.surveys.survey import read_survey
from xcore.physics.accretion import AccretionRate
from xcore.physics.published.mass_functions import MassFunction

__all__ = [
    "AccretionRate",
    "Assumptions",
    "MassFunction",
    "fit_accretion",
    "fit_parametric",
    "fit_xlf",
    "read_survey",
    "read_surveys",
    "survey_residuals",
]
