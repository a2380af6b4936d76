"""``xcore join``: host properties from FAST, EAZY or CIGALE, added to a table."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from xcore.cli.console import say
from xcore.cli.options import ColumnNames, OutTable, name_map
from xcore.cli.outputs import TABLES, check_ending, check_outputs


def join(
    table: Annotated[Path, Argument(help="Galaxies or X-ray sources.")],
    results: Annotated[
        list[Path], Argument(help=".fout, .zout, .rf or .pz files, or CIGALE's or xcore's results.")
    ],
    out: OutTable,
    positions: Annotated[
        Path | None,
        Option(metavar="FILE", help="Match by position to this catalogue of id, ra and dec."),
    ] = None,
    radius: Annotated[float | None, Option(metavar="ARCSEC", help="With --positions.")] = None,
    column: ColumnNames = None,
) -> None:
    """Add masses, SFRs, redshifts and colours from FAST, EAZY or CIGALE to a table."""
    from xcore.io.files import write_table
    from xcore.sed.join import join_hosts

    check_ending(out, TABLES)
    check_outputs([out], [table, positions, *results])
    names = name_map("--column", column)
    joined = join_hosts(table, results, positions=positions, radius=radius, columns=names)
    write_table(joined, out)
    for line in joined.meta["joined"]:
        say(line)
    if "z_differs" in joined.colnames and joined["z_differs"].any():
        say(f"{joined['z_differs'].sum():,} rows were fitted at another redshift: see z_differs.")
    say(f"Wrote {out}")
