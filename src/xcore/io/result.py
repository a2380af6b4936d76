"""What every result can do: give its table, save itself, and show in a notebook."""

from abc import ABC, abstractmethod
from html import escape

from astropy.table import Table

from xcore.io.files import PathLike, write_table


class Result(ABC):
    """A result. A notebook shows what ``print`` would, above the ends of its table."""

    @abstractmethod
    def to_table(self) -> Table:
        """The numbers that sum it up."""

    def write(self, path: PathLike) -> dict[str, Table] | None:
        """Save `to_table`, in the format that the file's ending names."""
        write_table(self.to_table(), path)
        return None

    def _repr_html_(self) -> str:
        table = self.to_table().copy(copy_data=False)
        for column in table.itercols():
            if column.dtype.kind == "f":
                column.info.format = ".5g"
        rows = "".join(table.pformat(html=True, max_lines=44, max_width=-1))
        return f'<pre>{escape(str(self))}</pre><div style="white-space: nowrap">{rows}</div>'
