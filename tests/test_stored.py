"""Results saved in each released format still open, with the numbers that they had."""

import pytest

import xcore


def test_format_1(reference):
    fit, rates, sequence = (
        xcore.read_result(reference / "format-1" / f"{kind}.fits")
        for kind in ("distribution", "rates", "sequence")
    )
    assert str(fit.peak()) == "< 40.58"
    assert fit.fraction_above(41).mean() == pytest.approx(0.120641589)
    assert fit.background_limit(41.0) == pytest.approx(0.0177513807)
    assert rates.duty_cycle().mean() == pytest.approx(0.0121146043)
    assert rates.contaminated_below == pytest.approx(-3.50660718)
    assert sequence.relation["c"] == pytest.approx(4.36612969)
    assert sequence.check.p_value == pytest.approx(0.88)
