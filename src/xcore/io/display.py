"""How a result shows in a notebook."""

from abc import ABC, abstractmethod
from html import escape

from astropy.table import Table


class Displayed(ABC):
    """A result that a notebook shows as its ``repr`` above the ends of its table."""

    @abstractmethod
    def to_table(self) -> Table: ...

    def _repr_html_(self) -> str:
        table = self.to_table().copy(copy_data=False)
        for column in table.itercols():
            if column.dtype.kind == "f":
                column.info.format = ".5g"
        rows = table.pformat(html=True, max_lines=24, max_width=-1)
        return f"<pre>{escape(repr(self))}</pre>\n" + "\n".join(rows)
