"""Settings that a table gives in its comments, as ``# band = 0.5,7``."""

import re
from collections.abc import Iterable

_PLAIN = ("arfcurve", "observation", "telescop", "background_err", "bkgerr")
SETTINGS = ("band", "photon_index", "phoindex", "ecf", "eef", *_PLAIN)
_KEY = re.compile(
    r"(?:^[#\\\"\s]*|[,;]\s*)(?:(?:energy|x-ray|observed)[ _])?"
    r"(band|photon[-_ ]?index|phoindex|ecf|eef)(?:\s*[(\[](keV)[)\]])?"
    r"(?:\s*[=:]|[\s,;]+(?=\"?[\d.]+(?![\d.]*[a-df-z])))",
    re.IGNORECASE,
)
_NAMED = re.compile(rf"^[#\s]*({'|'.join(_PLAIN)})\s*=(.*)", re.IGNORECASE)


def settings_in(comments: Iterable[str]) -> dict[str, str]:
    """Each setting's text, readable or not. Values that disagree are joined by "and"."""
    found: dict[str, dict[str, None]] = {}
    for line in comments:
        if named := _NAMED.match(line):
            found.setdefault(named[1].lower(), {})[named[2].strip().rstrip(",")] = None
            continue
        keys = list(_KEY.finditer(line))
        if not keys or keys[0].start() > 0:
            continue
        for key, end in zip(keys, [*(key.start() for key in keys[1:]), None], strict=True):
            name = re.sub(r"photon.?index", "photon_index", key[1].lower())
            value = line[key.end() : end].partition("#")[0].replace('"', "").strip(",;| \t")
            found.setdefault(name, {})[value] = None
    return {name: " and ".join(values) for name, values in found.items()}
