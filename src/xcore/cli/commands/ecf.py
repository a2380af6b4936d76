"""`xcore ecf`: the flux per count rate, from an instrument's response."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from xcore.cli import options
from xcore.cli.console import say
from xcore.cli.options import file_option


def ecf(
    arf: Annotated[
        Path,
        Argument(
            metavar="ARF",
            help="That of the place that the exposure map is scaled to, or a full response.",
        ),
    ],
    n_h: Annotated[float, Option("--nh", help="Galactic column density, cm⁻².")],
    rmf: Annotated[Path | None, file_option("Redistribution matrix.")] = None,
    band: options.Band = "0.5,2",
    photon_index: options.PhotonIndex = 1.9,
    map_energy: Annotated[
        float | None, Option(metavar="KEV", help="The energy of an exposure map in cm² s.")
    ] = None,
    arf_eef: Annotated[
        float | None, Option(help="The share of a source in the region that the ARF was made for.")
    ] = None,
) -> None:
    """Work out the flux per count rate from an instrument's response."""
    from xcore.imaging.conversion import count_conversion

    limits = options.number_pair("--band", band)
    conversion = count_conversion(
        arf,
        rmf,
        n_h=n_h,
        band=limits,
        photon_index=photon_index,
        map_energy=map_energy,
        arf_eef=arf_eef,
    )
    say(f"{limits[0]:g}–{limits[1]:g} keV, photon index {photon_index:g}, N_H {n_h:g} cm⁻²")
    say(f"--ecf {conversion.ecf:.4e}  (erg/cm² per count, Galactic absorption removed)")
    say(
        f"--band {limits[0]:g},{limits[1]:g} --photon-index {photon_index:g}  (for `xcore extract`)"
    )
    say(f"--arf {conversion.spectrum.arf}  (keV:cm², for `xcore extract` or the fits)")
    if conversion.vignetting < 0.999:
        say(
            f"This ARF is vignetted by {conversion.vignetting:.3f}. If the exposure map is "
            f"vignetted too, as eSASS's usually are, give --ecf "
            f"{conversion.ecf * conversion.vignetting:.4e} instead."
        )
    if conversion.effective_area is not None:
        say(f"--effective-area {conversion.effective_area:.5g}  (cm² at {map_energy:g} keV)")
    say(f"For comparison, absorbed flux gives {1 / conversion.absorbed_ecf:.4e} counts cm²/erg")
