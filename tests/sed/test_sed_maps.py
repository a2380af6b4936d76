import numpy as np
import pytest

import xcore
from xcore.sed.maps import mass_maps


def pdfs(ids, centres):
    z = np.expm1(np.linspace(0.01, 1.5, 600))
    density = 7 * np.exp(-0.5 * ((z - np.array(centres)[:, None]) / 0.1) ** 2)
    return {"id": ids, "z_pdf": density, "z_grid": np.tile(z, (len(ids), 1))}


def test_a_map_is_the_pdf_times_the_fit_at_each_redshift(model, mock, read):
    mock = mock[:4]
    mock["z_spec"] = [-1, mock["z"][1], -1, -1]
    mock["z"][3] = -1
    maps = mass_maps(read(mock), model, pdfs([2, 1], [1.0, 1.2]), mass_step=0.02)
    assert maps.ids.tolist() == [1, 2, 3]
    by_z = maps.probability.sum(axis=2)
    assert by_z[0] @ maps.z == pytest.approx(1.2, abs=1e-3)
    assert np.sqrt(by_z[0] @ (maps.z - 1.2) ** 2) == pytest.approx(0.1, abs=3e-3)
    assert (by_z[1:] > 0).sum(axis=1).tolist() == [1, 1]
    np.testing.assert_allclose(by_z[1:] @ maps.z, mock["z"][1:3], atol=0.025)
    for cell in np.flatnonzero(by_z[0] > 0.1)[[0, -1]]:
        mock["z"][0] = maps.z[cell]
        fitted = xcore.fit_seds(read(mock), model)["log_mass"][0]
        mean = maps.probability[0, cell] @ 10**maps.log_mass / by_z[0, cell]
        assert np.log10(mean) == pytest.approx(fitted, abs=0.01)


def test_maps_need_pdfs_that_match_and_a_size_that_fits(model, mock, read):
    with pytest.raises(xcore.InputError, match="--pdfs"):
        mass_maps(read(mock), model)
    with pytest.raises(xcore.InputError, match="shares no id"):
        mass_maps(read(mock), model, pdfs([99], [1]))
    many = mock[np.zeros(100, int)]
    many["id"] = np.arange(100)
    with pytest.raises(xcore.InputError, match="the limit is"):
        mass_maps(read(many), model, pdfs([1], [1]), z_step=0.001, mass_step=0.01)


def test_the_accretion_fit_reads_the_maps(model, mock, read, tmp_path):
    mock["z_spec"] = np.where(mock["id"] > 6, mock["z"], -1)
    mass_maps(read(mock), model, pdfs(mock["id"], mock["z"])).write(tmp_path / "maps.fits")
    sources = {"id": mock["id"], "z_spec": mock["z_spec"], "flux": np.full(12, 1e-14)}
    area = {"flux": [1e-15, 1e-12], "area": [0.05, 0.05]}
    survey = xcore.read_survey(sources, area, band=(0.5, 2), mass_maps=tmp_path / "maps.fits")
    fit = xcore.fit_seds(read(mock), model)
    np.testing.assert_allclose(survey.hosts.z.value, mock["z"], atol=0.01)
    np.testing.assert_allclose(survey.hosts.log_mass.value, fit["log_mass_50"], atol=0.15)
