"""Which band and observation each field is of, and the metadata that tell the fits."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from xcore.data.counts import recorded_spectrum, spectrum_keywords
from xcore.errors import InputError
from xcore.imaging.field import Field
from xcore.io.tables import Columns
from xcore.physics.spectrum import Spectrum

# The built-in area curve for each value of TELESCOP.
_AREAS = {
    "CHANDRA": "chandra",
    "AXAF": "chandra",
    "XMM": "xmm",
    "XMM-NEWTON": "xmm",
    "EROSITA": "erosita",
}


class Occasion(NamedTuple):
    """What the fields of one table have in common. Either may be unknown."""

    band: tuple[float, float] | None
    observation: str | None

    @property
    def label(self) -> str:
        """As ``0.5-2keV`` or ``2019_0.5-2keV``."""
        band = self.band and "{:g}-{:g}keV".format(*self.band)
        return "_".join(filter(None, [self.observation, band]))


def by_occasion(
    fields: Sequence[Field], catalog: Columns, band: Any = None
) -> dict[Occasion, list[Field]]:
    """The fields of each table, in the order in which they first appear."""
    if not fields:
        raise InputError("Give at least one field.")
    for name in ("band", "observation"):
        if len({getattr(field, name) is None for field in fields}) > 1:
            raise InputError(f"Give the {name} of every image, or of none.")
    groups: dict[Occasion, list[Field]] = {}
    for field in fields:
        stated = [each for each in (field.band, band) if each is not None] or [None]
        bands = {recorded_spectrum(catalog, band=each).get("band") for each in stated}
        if len(bands) > 1:
            raise InputError(f"band is {band}, but a field's is {field.band}. Leave one out.")
        groups.setdefault(Occasion(bands.pop(), field.observation), []).append(field)
    return groups


def spectrum_of(
    occasion: Occasion, fields: Sequence[Field], catalog: Columns, given: Mapping[str, Any]
) -> tuple[dict[str, Any], bool]:
    """What `recorded_spectrum` gives for one table, and whether its ``arf`` was stated."""
    stated = {str(arf) for arf in (given["arf"], *(field.arf for field in fields)) if arf}
    if len(stated) > 1:
        raise InputError(
            "The images of one table have different areas, and it holds one. Give a typical --arf "
            "for them all, or an --observation for each."
        )
    arf = next(iter(stated), None)
    spectrum = recorded_spectrum(
        catalog, band=occasion.band, photon_index=given["photon_index"], arf=arf
    )
    if arf is None and (given["band"] is not None or fields[0].band is not None):
        spectrum.pop("arf", None)  # the catalogue's may be another band's
    Spectrum(**spectrum)  # checks them
    return spectrum, arf is not None


def keywords(occasion: Occasion, spectrum: dict[str, Any], telescope: Any) -> dict[str, Any]:
    """A table's metadata. The area is that of the ``telescope``, if xcore has a curve for it."""
    area = {"arf": _AREAS[telescope]} if telescope in _AREAS else {}
    observation = {"OBSERVATION": occasion.observation} if occasion.observation else {}
    return spectrum_keywords(spectrum | area) | observation
