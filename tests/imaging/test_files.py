"""Files as missions write them: each gives the clean result, or names the cause."""

import numpy as np
import pytest
from astropy import units
from astropy.io import fits

import xcore
from xcore import InputError
from xcore.io.xray.images import read_image


def test_compressed_and_multi_extension_files_equal_plain_ones(scene, tmp_path):
    header, clean = scene.hdu(scene.counts).header, tuple(scene.row())[:-1]
    time = scene.hdu(scene.exposure, "s").header
    packed = [fits.CompImageHDU(scene.counts, header, name="COUNTS")]
    packed.append(fits.ImageHDU(scene.exposure, time, name="EXPOSURE"))
    fits.HDUList([fits.PrimaryHDU(), *packed]).writeto(both := tmp_path / "both.fits.fz")
    fits.writeto(tmp_path / "a.fits.gz", scene.counts.astype(np.uint16), header)
    fits.writeto(tmp_path / "b.fits", scene.counts[None].astype(np.float32), header)
    for image in (
        both,
        f"{both}[1]",
        f"{both}[counts]",
        tmp_path / "a.fits.gz",
        tmp_path / "b.fits",
    ):
        assert tuple(scene.row(image=image, exposure=both))[:-1] == clean


def test_unreadable_files_name_the_cause(scene, tmp_path):
    two = [scene.hdu(scene.counts), fits.ImageHDU(scene.counts, name="HARD")]
    fits.HDUList(two).writeto(tmp_path / "two.fits")
    fits.BinTableHDU(np.zeros(3, [("x", "f4")])).writeto(tmp_path / "events.fits")
    scene.hdu(scene.counts).writeto(tmp_path / "whole.fits")
    (tmp_path / "cut.fits").write_bytes((tmp_path / "whole.fits").read_bytes()[:9000])
    (tmp_path / "text.fits").write_text("hello")
    causes = {"two": "0 PRIMARY, 1 HARD", "events": "event list", "cut": "cut short"}
    for name, cause in (causes | {"none": "No such file", "text": "SIMPLE"}).items():
        with pytest.raises(InputError, match=f"{name}.fits.*{cause}"):
            scene.row(image=tmp_path / f"{name}.fits")


def _edited(hdu, **cards):
    hdu.header.update(cards)
    return hdu


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (lambda s: {"image": fits.PrimaryHDU(s.counts)}, "no celestial WCS"),
        (lambda s: {"image": s.hdu(s.counts * 0.75)}, "not Poisson"),
        (lambda s: {"image": s.hdu(s.counts * 1e-9)}, "not Poisson"),
        (lambda s: {"image": s.hdu(s.counts - 1)}, "holds -1"),
        (lambda s: {"image": s.hdu(np.stack([s.counts] * 2))}, "two-dimensional"),
        (lambda s: {"image": _edited(s.hdu(s.counts), CDELT2=5e-4)}, "not squares"),
        (lambda s: {"image": _edited(s.hdu(s.counts), CTYPE1="RA---XYZ")}, "WCS cannot be used"),
        (lambda s: {"exposure": s.hdu(s.exposure[1:], "s")}, "101 × 100 pixels"),
        (lambda s: {"exposure": _edited(s.hdu(s.exposure, "s"), CRPIX1=52)}, "up to 1 pixels"),
        (lambda s: {"exposure": s.hdu(s.exposure * 400)}, "no BUNIT"),
        (lambda s: {"exposure": s.hdu(s.exposure / 1e4)}, "no BUNIT"),
        (lambda s: {"exposure": _edited(s.hdu(s.exposure), EXPOSURE=50.0)}, "no BUNIT"),
        (lambda s: {"exposure": _edited(s.hdu(s.exposure), EXPOSURE=0, ONTIME=50.0)}, "no BUNIT"),
        (lambda s: {"exposure": _edited(s.hdu(s.exposure * 400, "s"), EXPOSURE=1e4)}, "too long"),
        (lambda s: {"exposure": s.hdu(s.exposure, "cm**2")}, "must be in s or cm² s"),
        (lambda s: {"exposure": s.hdu(s.exposure, "cm**2 s")}, "--effective-area"),
        (lambda s: {"exposure": s.hdu(s.exposure * 0, "s")}, "no pixel with any exposure"),
        (lambda s: {"ecf": 2e-9}, "erg per photon"),
        (lambda s: {"ecf": 1.1e12}, "reciprocal"),
        (lambda s: {"ecf": None}, "Give --ecf"),
        (lambda s: {"eef": None}, "Give --eef"),
        (lambda s: {"eef": 70}, "fraction"),
        (lambda s: {"radius": 3600}, "limit is 500"),
        (lambda s: {"psf_law": "xmm"}, "in one way"),
        (lambda s: {"radius": None, "psf_law": "xmm"}, "--aim"),
        (lambda s: {"radius": None, "psf_map": s.hdu(s.exposure)}, "--psf-unit"),
        (lambda s: {"radius": None, "psf_map": _edited(s.hdu(s.exposure), ECF=0.9)}, "ECF"),
        (lambda s: {"background": s.hdu(s.exposure, "count/s")}, "not a rate"),
        (lambda s: {"background": 0.5 / s.exposure}, "far too faint"),
        (lambda s: {"mask": 0 * s.counts}, "no position has a usable pixel"),
    ],
)
def test_bad_input_names_the_cause(scene, changes, cause):
    with pytest.raises(InputError, match=cause):
        scene.row(**changes(scene))


@pytest.mark.parametrize(
    ("factor", "unit", "options"),
    [
        (1, "", {}),
        (1, "sec", {}),
        (1e-3, "ks", {}),
        (1e-6, "Ms", {}),
        (1, "SECONDS", {}),
        (1, "wrong", {"exposure_unit": "s"}),
        (350, "cm**2 s", {"effective_area": 350}),
        (350, "cm**2 sec count/photon", {"ecf": 3.5e-9}),
        (350, "cm**2 s count photon**-1", {"ecf": 3.5e-9}),
        (350, "", {"exposure_unit": "cm2 s", "ecf": 3.5e-9}),
    ],
)
def test_every_exposure_unit_gives_the_same_counts_per_flux(scene, factor, unit, options):
    exposure = (scene.exposure * factor).astype(np.float32)
    before = exposure.copy()
    row = scene.row(exposure=scene.hdu(exposure, unit), **options)
    assert row["exposure"] / row["ecf"] == pytest.approx(1e15, rel=1e-6)
    assert ("EXPUNIT" in row.meta) == (not unit and not options)
    assert np.array_equal(exposure, before)


def test_quantities_keep_their_units(scene):
    plain = tuple(scene.row(exposure=2e5))
    for exposure in (200 * units.ks, np.full(scene.grid.shape, 200) * units.ks):
        assert tuple(scene.row(exposure=exposure, radius=0.05 * units.arcmin)) == plain


@pytest.mark.parametrize("stored", [np.int16, np.uint16])
@pytest.mark.parametrize("how", ["path", "opened", "unscaled", "hdu"])
def test_scaled_and_blank_pixels_read_the_same_however_they_arrive(scene, tmp_path, stored, how):
    counts = scene.counts.astype(stored)
    counts[50, 50] = np.iinfo(stored).max  # 32767 in the file, either way
    image, exposure = _edited(scene.hdu(counts), BLANK=32767), scene.hdu(scene.exposure, "s")
    exposure.scale("int16", bscale=0.5, bzero=100)
    image.writeto(tmp_path / "image.fits")
    exposure.writeto(tmp_path / "exposure.fits")
    paths, raw = [tmp_path / "image.fits", tmp_path / "exposure.fits"], how == "unscaled"
    with (
        fits.open(paths[0], do_not_scale_image_data=raw) as one,
        fits.open(paths[1], do_not_scale_image_data=raw) as other,
    ):
        image, exposure = {"path": paths, "hdu": (image, exposure)}.get(how, (one, other))
        row = scene.row(image=image, exposure=exposure)
    inside = scene.distance(50.2, 50.3) < 3
    assert row["counts"] == scene.counts[inside].sum() - scene.counts[50, 50]
    assert (row["flag"], row["exposure"]) == (4, pytest.approx(1e4))


def test_the_primary_header_describes_an_extensions_observation(scene, tmp_path):
    primary = _edited(fits.PrimaryHDU(), EXPOSURE=25.0, RA_PNT=150.0, DEC_PNT=2.0)
    image = fits.ImageHDU(scene.counts, scene.hdu(scene.counts).header, name="COUNTS")
    fits.HDUList([primary, image]).writeto(path := tmp_path / "image.fits")
    row = scene.row(image=path, exposure=25.0, radius=None, psf_law="chandra", eef=0.9)
    assert row["radius"] == pytest.approx(1.1, abs=0.01)
    with pytest.raises(InputError, match="25 s of observing"):  # so the map is in cm² s
        scene.row(image=path, exposure=scene.exposure)


@pytest.mark.parametrize(
    ("value", "unit"), [(3, "arcseconds"), (0.05, "arcmin"), (3, "logical"), (12, "physical")]
)
def test_every_unit_of_a_psf_map(scene, value, unit):
    sizes = _edited(scene.hdu(np.full(scene.grid.shape, value), unit), CDELT1P=4.0)
    assert scene.row(radius=None, psf_map=sizes)["radius"] == pytest.approx(3)


@pytest.mark.parametrize("layer", ["image", "exposure", "background"])
def test_a_nan_pixel_flags_only_the_apertures_that_hold_it(scene, layer):
    maps = {
        "image": scene.counts + 0.0,
        "exposure": scene.exposure,
        "background": scene.exposure / 2e4,
    }
    maps[layer][50, 50] = np.nan
    field = scene.field(**{name: scene.hdu(data) for name, data in maps.items()})
    table = xcore.extract(scene.catalog([50, 54], [50, 50]), field)
    assert list(table["flag"]) == [4, 0]
    assert np.isfinite(table["background"] + table["exposure"].value).all()


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    header = fits.PrimaryHDU(np.zeros((2, 2), np.uint8)).header
    header["NAXIS1"] = header["NAXIS2"] = 40_000
    header.tofile(tmp_path / "huge.fits")
    with pytest.raises(InputError, match="cut it into tiles"):
        read_image(tmp_path / "huge.fits", "counts image")
