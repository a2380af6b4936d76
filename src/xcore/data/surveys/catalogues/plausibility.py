"""Whether a catalogue and its area curve can belong together."""

import numpy as np

from xcore.arrays import Booleans
from xcore.data.surveys.area import AreaCurve
from xcore.data.surveys.fluxes import Fluxes
from xcore.errors import InputError
from xcore.io.tables import Columns

_FEW = 0.02  # of the sources
_SHALLOWEST = 50.0  # times the flux at half the area; a curve in W/m² is 1,000 times too deep
# Times more and fewer sources than the sky's. A simulation or a rare class of AGN may well be ten
# times off, and so only a slip of units is refused.
_REFUSED = (100.0, 100.0)
_DOUBTED = (3.0, 3.0)
_AS_A_SHARE = (8.0, 20.0)  # for a curve without a unit that rises to 1 or 100


def within_curve(fluxes: Fluxes, curve: AreaCurve) -> Booleans:
    """The sources of the sample that the curve describes, allowing for their rounding."""
    return curve(np.log10(1.001 * fluxes.flux)) > 0


def _if_many(rows: Booleans) -> Booleans:
    """A few odd sources are no sign of a wrong curve."""
    return rows & (rows.sum() > min(max(2, _FEW * len(rows)), len(rows) / 2))


def check_fluxes(table: Columns, fluxes: Fluxes, curve: AreaCurve) -> None:
    """Refuse fluxes that the area curve could not have given."""
    remedy = "Check that the fluxes and the area curve are in erg/cm²/s in the same band."
    table.refuse(
        fluxes.column,
        _if_many(curve(np.log10(2 * fluxes.flux + 3 * fluxes.error)) == 0)
        | ~within_curve(fluxes, curve).any(),
        f"is fainter than the survey can detect (no area below {10**curve.faintest:.3g})",
        f"{remedy} To skip the rows that this band did not detect, give a 'where'.",
    )
    half = curve.log_flux[np.argmax(curve.area >= curve.area.max() / 2)]
    reached = len(table) >= 20  # so many sources reach down to a survey's limit
    if reached and half > curve.log_flux[0] and fluxes.flux.min() > _SHALLOWEST * 10**half:
        raise InputError(
            f"{table.origin}: its faintest source has a flux of {fluxes.flux.min():.3g}, but the "
            f"area curve has half its area at {10**half:.3g}. {remedy} If the catalogue has a "
            "flux limit, start the curve there."
        )
    # A curve that has levelled off can be held for a while; one that is still rising cannot.
    end = curve.log_flux[-1]
    level = curve(max(end - 0.1, curve.log_flux[0])) >= 0.97 * curve.area[-1]
    table.refuse(
        fluxes.column,
        _if_many(np.log10(fluxes.flux) > end + (2.0 if level else 0.01)),
        f"is brighter than the area curve reaches ({10**end:.3g})",
        f"{remedy} If they are, extend the curve to brighter fluxes.",
    )


def check_number(table: Columns, count: int, curve: AreaCurve, sky: tuple[float, float]) -> None:
    """Refuse an area that is far from what the number of sources needs, given the ``sky``'s."""
    area = curve.area.max()
    like_a_share = not curve.unit_given and np.isclose(area, [1, 100], rtol=0.02).any()
    factor = _excess(count, sky, _AS_A_SHARE if like_a_share else _REFUSED)
    if factor == 1:
        return
    if like_a_share:
        cause = (
            f"It rises to {area:.3g}, so it may be a share of the survey's area; if it is not, "
            "name its column 'area (deg2)'."
        )
    elif not 1 / 300 < factor < 300:
        cause = f"Its areas may be in {'steradians' if factor > 1 else 'arcmin²'}."
    else:
        cause = "It may be another field's or band's, or a share of the survey's area."
    raise InputError(
        f"{table.origin}: has {count:,} sources, but the X-ray sky has about "
        f"{count / factor:,.4g} like them within this area curve. {cause} Give areas in deg² and "
        "fluxes in erg/cm²/s, and list every detected source. For a random subsample, multiply the "
        "areas by the share that was kept."
    )


def doubtful_excess(count: int, sky: tuple[float, float]) -> float:
    """``count`` over the ``sky``'s number if that is reason to doubt the area, or else 1."""
    return _excess(count, sky, _DOUBTED)


def _excess(count: int, sky: tuple[float, float], factors: tuple[float, float]) -> float:
    """``count`` over the nearer of ``sky`` if it is beyond these ``factors`` and chance, else 1."""
    least, most = sky[0] / factors[1], sky[1] * factors[0]
    # A Poisson count's square root has a standard deviation of ½.
    if np.sqrt(count) > np.sqrt(most) + 1.5:
        return count / max(sky[1], 1e-30)
    return count / sky[0] if np.sqrt(count) < np.sqrt(least) - 1.5 else 1.0
