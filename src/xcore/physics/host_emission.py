"""What is assumed of a galaxy's own X-ray emission."""

from dataclasses import dataclass

from xcore.errors import InputError
from xcore.physics.relations import Relation


@dataclass(frozen=True, kw_only=True)
class HostEmission:
    """A galaxy's own L_X, which a fit in λ must not take for accretion.

    Attributes
    ----------
    relation
        For its median log L_X. By default A17's Model 5 where the galaxy has a ``log_sfr``;
        else eq. 24 if its colours are quiescent; else the main sequence, eq. 3. A stored fit has
        only the relation's description, as text.
    scatter
        About that, in dex.

    Examples
    --------
    >>> xcore.Assumptions(host=xcore.HostEmission(scatter=0.4))["host_scatter"]
    0.4
    """

    relation: Relation | str | None = None
    scatter: float = 0.3

    def __post_init__(self) -> None:
        if not isinstance(self.relation, Relation | str | None):
            raise InputError(f"The host relation is {self.relation!r}: give an xcore.Relation.")
        if not 0 <= self.scatter <= 1:
            raise InputError(f"The host scatter is {self.scatter}: give 0 to 1 dex.")
