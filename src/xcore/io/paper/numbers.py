"""Values with their errors, and limits, rounded for print."""

import math
from dataclasses import dataclass

_TWO_DIGITS_BELOW = 3.55  # an error keeps two digits up to 35, and one from 4 to 9


@dataclass(frozen=True)
class Number:
    """The digits of a value, with its errors or with the ``bound`` "<" that makes it a limit."""

    value: str
    above: str = ""
    below: str = ""
    bound: str = ""

    def __str__(self) -> str:
        if self.above != self.below:
            return f"{self.value} (+{self.above}, −{self.below})"
        return f"{self.bound} {self.value}".strip() + f" ± {self.above}" * bool(self.above)

    def __float__(self) -> float:
        return float(self.value.replace("−", "-"))


def digits(value: float, decimals: int) -> str:
    """With a true minus sign."""
    return f"{value:z.{max(decimals, 0)}f}".replace("-", "−")


def plain(value: float, decimals: int) -> Number | None:
    """A number that has no error. Here and below, what is not finite gives None."""
    return Number(digits(value, decimals)) if math.isfinite(value) else None


def with_errors(value: float, below: float, above: float) -> Number | None:
    """To the last digit that the smaller error keeps."""
    if not math.isfinite(value + below + above) or max(below, above) <= 0:
        return plain(value, 2)
    error = max(min(below, above), max(below, above) / 10)
    decimals = -math.floor(math.log10(error / _TWO_DIGITS_BELOW))
    return Number(*(digits(each, decimals) for each in (value, above, below)))


def between(low: float, middle: float, high: float) -> Number | None:
    """A median, and the ends of its interval."""
    if not math.isfinite(low + middle + high):
        return None
    return with_errors(middle, middle - low, high - middle)


def upper_limit(value: float, decimals: int | None = None) -> Number | None:
    """Rounded up, so that it still holds; by default to two significant digits."""
    if not math.isfinite(value):
        return None
    if decimals is None:
        decimals = 1 - math.floor(math.log10(abs(value) or 1))
    step = 10.0**-decimals
    return Number(digits(math.ceil(round(value / step, 9)) * step, decimals), bound="<")
