"""The papers that a methods paragraph may cite."""

from typing import NamedTuple


class Reference(NamedTuple):
    """In a sentence it reads as its citation."""

    authors: str
    year: int
    source: str

    def __str__(self) -> str:
        return f"{self.authors} ({self.year})"


AIRD15 = Reference("Aird et al.", 2015, "MNRAS, 451, 1892")
AIRD17 = Reference("Aird et al.", 2017, "MNRAS, 465, 3390")
AIRD18 = Reference("Aird et al.", 2018, "MNRAS, 474, 1225")
BARDEEN86 = Reference("Bardeen et al.", 1986, "ApJ, 304, 15")
BOVY11 = Reference("Bovy et al.", 2011, "Annals of Applied Statistics, 5, 1657")
BUCHNER21 = Reference("Buchner", 2021, "Journal of Open Source Software, 6, 3001")
GEORGAKAKIS08 = Reference("Georgakakis et al.", 2008, "MNRAS, 388, 1205")
GEORGAKAKIS17 = Reference("Georgakakis et al.", 2017, "MNRAS, 471, 1976")
ILBERT13 = Reference("Ilbert et al.", 2013, "A&A, 556, A55")
KRAFT91 = Reference("Kraft et al.", 1991, "ApJ, 374, 344")
MARCONI03 = Reference("Marconi & Hunt", 2003, "ApJ, 589, L21")
MARCONI04 = Reference("Marconi et al.", 2004, "MNRAS, 351, 169")
MIYAJI08 = Reference("Miyaji et al.", 2008, "AAS High Energy Astrophysics Division meeting 10")
MORRISON83 = Reference("Morrison & McCammon", 1983, "ApJ, 270, 119")
MUZZIN13 = Reference("Muzzin et al.", 2013, "ApJ, 777, 18")
UEDA14 = Reference("Ueda et al.", 2014, "ApJ, 786, 104")
WEAVER23 = Reference("Weaver et al.", 2023, "A&A, 677, A184")

_ALL = [each for each in list(globals().values()) if isinstance(each, Reference)]


def cited_in(text: str) -> list[str]:
    """The reference list of a text, which so cannot name a paper that the text does not."""
    return [f"{each.authors} {each.year}, {each.source}" for each in _ALL if str(each) in text]
