"""The counts and backgrounds of a galaxy table, and the sky that it lies on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from xcore.arrays import Floats, Integers
from xcore.data.galaxies import Galaxies
from xcore.errors import InputError
from xcore.response.counts.apertures import Apertures
from xcore.response.counts.background import typical_backgrounds, vague_shape
from xcore.response.counts.blanks import (
    Calibrated,
    Positions,
    from_blanks,
    from_number_counts,
    uncertain_only,
)

_MOST_FIELDS = 48  # with a scale each; the smaller ones share the last
_UNOBSERVED = (0.0, 0.0, np.inf, 0.0)


def observed(galaxies: Galaxies, gain: Floats) -> dict[str, Any]:
    """The fields of `Apertures` that hold one table's photons."""
    columns = {name: galaxies[name] for name in ("counts", "background", "background_ratio")}
    if np.isfinite(ratio := columns["background_ratio"]).any():
        # Blanks calibrate the prior's offset, which must so be the same in every sample.
        vague = 1.0 if _has_blanks(galaxies) else vague_shape(columns["background"], ratio, gain)
        typical = galaxies.derived("typical b", typical_backgrounds)
        columns["background_prior"] = np.column_stack([np.full(len(galaxies), vague), typical])
        columns["background"] = np.rint(galaxies["background_counts"]) / ratio
    return columns


def by_observation(
    galaxies: Galaxies, gain_of: Callable[[Galaxies], Floats], *, unbiased: bool = False
) -> Floats:
    """As [galaxy, observation, (counts, mean and rate of the background, gain)].

    A measured background has its prior, unless it is to be ``unbiased`` for a sum. Blanks have
    calibrated it with that prior, which then stays.
    """
    parts = np.tile(_UNOBSERVED, (len(galaxies), len(galaxies.spectra), 1))
    for index, (part, rows) in enumerate(_parts(galaxies)):
        if len(part):
            gain = gain_of(part)
            counts, level, rate = (
                part[name] for name in ("counts", "background", "background_ratio")
            )
            if unbiased and not _has_blanks(part):
                level = (level - 0.5 / rate).clip(min=0)
            else:
                level, rate = Apertures(**observed(part, gain), gain=gain).background_posterior()
            for place, values in enumerate((counts, level, rate, gain)):
                parts[rows if len(part) < len(galaxies) else slice(None), index, place] = values
    return parts


def has_interlopers(galaxies: Galaxies) -> bool:
    """Whether there are blank positions, or a radius, to tell of them."""
    return bool(galaxies.shifted) or any(
        name in part
        for part in galaxies.observations
        for name in ("blank positions", "aperture size")
    )


def on_the_sky[A: Apertures](apertures: A, galaxies: Galaxies) -> A:
    """With the sky that the whole of their table shows, and the backgrounds scaled to it."""
    own, scales = sky_of(galaxies)
    return replace(apertures.with_backgrounds(scales) if "crowding" in own else apertures, **own)


def sky_of(galaxies: Galaxies) -> tuple[dict[str, Any], Floats]:
    """The fields of `Apertures` that hold the sky, and the factors of their backgrounds."""
    if not (has_interlopers(galaxies) or any(galaxies.background_errors)):
        return {}, np.ones((1, 1))
    (found, field), places = galaxies.once("the sky", _calibrated)
    own: dict[str, Any] = {"sky": found.sky, "field": field[places]}
    if found.scales is None or found.crowding is None or found.faintest is None:
        return own, np.ones((1, 1))
    own |= {"crowding": found.crowding[places], "faintest": found.faintest[places]}
    if found.colouring is not None:
        own["colouring"] = found.colouring[places]
    return own, found.scales[places]


def sky_statement(galaxies: Galaxies) -> str:
    """What the fits take an empty aperture to hold, for whoever quotes them."""
    (found, _), _ = galaxies.once("the sky", _calibrated)
    if found.sky.source == "blanks" and found.scales is not None:
        low, high = np.percentile(found.scales, [5, 95])
        return (
            f"{found.sky.blanks:,} blank positions give the light of unrelated sources, and scale "
            f"the backgrounds by {low:.2f} to {high:.2f}."
        )
    errors = " and ".join(dict.fromkeys(f"{100 * e:g} %" for e in galaxies.background_errors if e))
    scale = f" Each field's background is uncertain by {errors}." if errors else ""
    if found.sky.source == "number counts":
        return f"The number counts give the unrelated sources within each radius.{scale}"
    return f"With no blank positions or radius, unrelated sources count as the galaxies'.{scale}"


def sky_settings(galaxies: Galaxies) -> dict[str, Any]:
    """The same, as a table records it."""
    errors = [error or 0.0 for error in galaxies.background_errors]
    source = galaxies.once("the sky", _calibrated)[0][0].sky.source
    return {"background_err": errors if errors[1:] else errors[0], "interlopers": source}


def beside_blanks(galaxies: Galaxies) -> tuple[Positions, Positions] | None:
    """Their apertures and their blanks, with the backgrounds as given; None if there are none."""
    own = positions(galaxies, np.zeros(len(galaxies), int))
    if shifted := galaxies.shifted:
        return own, positions(shifted, np.zeros(len(shifted), int))
    blanks = blank_positions(galaxies, own)
    return (own, blanks) if blanks else None


def blank_positions(galaxies: Galaxies, own: Positions) -> Positions | None:
    """The usable ones among a table's own. ``own`` is the galaxies' apertures."""
    parts = [each for each in enumerate(_parts(galaxies)) if "blank positions" in each[1][0]]
    if not parts:
        return None
    most = max(part["blank positions"].shape[1] for _, (part, _) in parts)
    values = np.tile(_UNOBSERVED, (len(galaxies), most, len(galaxies.spectra), 1))
    for index, (part, rows) in parts:
        prior = observed(part, part["counts_per_flux"]).get("background_prior")
        for k, blank in enumerate(part["blank positions"].swapaxes(0, 1).astype(float)):
            counts, background, ratio, per_flux = blank.T
            background = (background - 0.5 / ratio).clip(min=0)  # as `observed` has it
            one = Apertures(
                counts=counts,
                background=background,
                background_ratio=np.where(per_flux > 0, ratio, 1.0),
                gain=per_flux,
                background_prior=prior,
            ).by_observation()[:, 0]
            one[:, 3] = per_flux
            values[rows[per_flux > 0], k, index] = one[per_flux > 0]
    owner, which = np.nonzero(values[..., 3].any(axis=2))
    columns = *np.moveaxis(values[owner, which], 2, 0), own.radius[owner], own.field[owner]
    return Positions._make(columns) if len(owner) else None


def positions(galaxies: Galaxies, field: Integers) -> Positions:
    """The galaxies' own apertures."""
    parts = by_observation(galaxies, lambda part: part["counts_per_flux"])
    radius = np.full(len(galaxies), np.nan)
    for part, rows in _parts(galaxies)[::-1]:
        if "aperture size" in part:
            radius[rows] = part["aperture size"][:, 0]
    return Positions._make((*np.moveaxis(parts, 2, 0), radius, field))


def _has_blanks(galaxies: Galaxies) -> bool:
    return bool(galaxies.shifted) or "blank positions" in galaxies


def _parts(galaxies: Galaxies) -> list[tuple[Galaxies, Integers]]:
    if len(galaxies.spectra) == 1:
        return [(galaxies, np.arange(len(galaxies)))]
    return [(part, np.searchsorted(galaxies.rows, part.rows)) for part in galaxies.observations]


def _calibrated(galaxies: Galaxies) -> tuple[Calibrated, Integers]:
    names, field, pooled = _fields(galaxies)
    errors = np.outer(pooled**-0.5, np.array(galaxies.background_errors, float))
    if not has_interlopers(galaxies):
        return Calibrated(uncertain_only(np.nan_to_num(errors))), field
    own, blanks = positions(galaxies, field), None
    if shifted := galaxies.shifted:
        blanks = positions(shifted.with_blanks(shifted), _shifted_fields(shifted, names))
    if blanks := blanks or blank_positions(galaxies, own):
        return from_blanks(own, blanks, errors, galaxies.spectra), field
    errors = np.nan_to_num(errors)
    sized = [part["aperture size"] for part in galaxies.observations if "aperture size" in part]
    if not sized:
        return Calibrated(uncertain_only(errors)), field
    own = own._replace(radius=np.nan_to_num(own.radius, nan=float(np.nanmedian(own.radius))))
    enclosed = float(np.median(sized[0][:, 1]))
    return from_number_counts(own, errors, galaxies.spectra, enclosed), field


def _fields(galaxies: Galaxies) -> tuple[dict[str, int], Integers, Floats]:
    """The scale that each field's name and each galaxy has, and how many fields share each."""
    if "field" not in galaxies:
        return {}, np.zeros(len(galaxies), np.int16), np.ones(1)
    names, place = galaxies.table.labels("field")
    numbers = np.bincount(place := place[galaxies.rows], minlength=len(names))
    scale = np.argsort(np.argsort(-numbers, kind="stable")).clip(max=_MOST_FIELDS - 1)
    by_name = dict(zip(names.tolist(), scale.tolist(), strict=True))
    return by_name, scale[place].astype(np.int16), np.bincount(scale, numbers > 0).clip(min=1)


def _shifted_fields(shifted: Galaxies, known: dict[str, int]) -> Integers:
    if len(known) < 2:
        return np.zeros(len(shifted), int)
    if "field" in shifted:
        names, place = np.unique(shifted["field"], return_inverse=True)
        if set(names) <= known.keys():
            return np.array([known[name] for name in names])[place]
    raise InputError(
        f"{shifted.table.origin}: needs a column 'field', with only the galaxies' own fields in it "
        f"({', '.join(list(known)[:8])}), so that each position calibrates the right background."
    )
