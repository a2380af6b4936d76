"""The versioned FITS file that every result is saved in."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from astropy.io import fits

from xcore.errors import InputError
from xcore.io.files import CREATOR, PathLike, reading, replacing

FORMAT = 1


@dataclass(frozen=True)
class Stored:
    """A result taken apart: its ``kind``, JSON-able ``settings``, and named numeric arrays.

    The settings are UTF-8 JSON in the SETTINGS extension; each array is an image extension.
    """

    kind: str
    settings: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def including(self, name: str, part: Stored) -> Stored:
        """This with another result inside it, which `part` gives back."""
        arrays = {f"{name}.{key}": array for key, array in part.arrays.items()}
        return Stored(self.kind, {**self.settings, name: part.settings}, self.arrays | arrays)

    def part(self, name: str) -> Stored:
        arrays = {
            key.removeprefix(f"{name}."): array
            for key, array in self.arrays.items()
            if key.startswith(f"{name}.")
        }
        return Stored(self.kind, self.settings.get(name, {}), arrays)

    def write(self, path: PathLike) -> None:
        primary = fits.PrimaryHDU()
        primary.header["CREATOR"] = CREATOR
        primary.header["XCOREFMT"] = (FORMAT, "version of the xcore result format")
        primary.header["KIND"] = self.kind
        text = json.dumps(self.settings, default=lambda value: value.tolist())
        arrays = {"settings": np.frombuffer(text.encode(), np.uint8), **self.arrays}
        primary.header["NEXTEND"] = len(arrays)
        images = [fits.ImageHDU(np.array(array), name=name) for name, array in arrays.items()]
        with replacing(path) as scratch:
            fits.HDUList([primary, *images]).writeto(scratch, "ignore", checksum=True)

    @classmethod
    def read(cls, path: PathLike) -> Self:
        with reading(path, "an xcore result"), fits.open(path, memmap=False) as hdus:
            header = hdus[0].header
            _check_format(path, header.get("XCOREFMT"))
            if any(hdu.verify_datasum() == 0 for hdu in hdus):
                raise OSError("its checksum is wrong")
            if not all(isinstance(hdu, fits.ImageHDU) and hdu.shape for hdu in hdus[1:]):
                raise OSError("a header is damaged")
            arrays = {
                hdu.name.lower(): hdu.data.astype(hdu.data.dtype.newbyteorder("="))
                for hdu in hdus[1:]
            }
            if len(arrays) != header["NEXTEND"]:
                raise OSError("it is cut short")
            return cls(header["KIND"], json.loads(arrays.pop("settings").tobytes()), arrays)


def _check_format(path: PathLike, version: int | None) -> None:
    if version is None:
        raise InputError(f"{path}: holds no posterior of xcore's. Open a table with `Table.read`.")
    if version > FORMAT:
        raise InputError(f"{path}: is in result format {version}; upgrade xcore to read it.")
