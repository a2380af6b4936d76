from . import agn as agn
from .agn.accretion import fit_accretion as fit_accretion
from .agn.luminosity import fit_xlf as fit_xlf
from .data.assumptions import Assumptions as Assumptions
from .data.galaxies import read_galaxies as read_galaxies
from .data.hosts import Hosts as Hosts
from .data.selection import select_galaxies as select_galaxies
from .data.surveys.config import read_surveys as read_surveys
from .data.surveys.survey import read_survey as read_survey
from .errors import InputError as InputError
from .galaxies.bins.binned import fit_bins as fit_bins
from .galaxies.distribution import fit_distribution as fit_distribution
from .galaxies.rates import fit_rates as fit_rates
from .galaxies.scaling import fit_relation as fit_relation
from .galaxies.survey import analyse_survey as analyse_survey
from .galaxies.unbinned.sequence import fit_sequence as fit_sequence
from .imaging.conversion import count_conversion as count_conversion
from .imaging.counts.extraction import extract as extract
from .imaging.field import Field as Field
from .imaging.sources.detection import detect_sources as detect_sources
from .imaging.sources.matching import match_sources as match_sources
from .io.optical.photometry import read_photometry as read_photometry
from .physics.accretion import AccretionRate as AccretionRate
from .physics.cosmology import Cosmology as Cosmology
from .physics.host_emission import HostEmission as HostEmission
from .physics.published.mass_functions import MassFunction as MassFunction
from .physics.relations import Relation as Relation
from .physics.spectrum import Spectrum as Spectrum
from .results import read_result as read_result
from .sed.fit import fit_seds as fit_seds
from .sed.join import join_hosts as join_hosts
from .sed.model import SedModel as SedModel
from .simulate.galaxies import simulate_galaxies as simulate_galaxies

__version__: str
instruction_set: str
