"""A folder of results, which changes only when a run is complete.

A run writes in a hidden stage. When it ends, one rename marks the stage as ready, and its files
then move into place, the manifest last. If that is cut short, the next run finishes it.
"""

import errno
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from xcore import __version__
from xcore.errors import InputError
from xcore.io.cache import fingerprint, set_aside
from xcore.io.files import replacing
from xcore.io.outputs import unlisted
from xcore.io.outputs.manifest import Manifest, digest
from xcore.io.outputs.unlisted import DRAWS
from xcore.io.outputs.workspace import remove_if_empty, workspace

ANALYSIS = "analysis.json"
#: `detect` has a manifest of its own, so that its maps can share a folder with an analysis.
DETECTION = "detection.json"


@dataclass(frozen=True, kw_only=True)
class Run:
    """What a command is about to do.

    ``options`` are those that bear on its numbers, with their ``defaults``; without those, no
    earlier run counts as the same. It reads the files ``inputs``, and
    will write at least the names in ``writes``.
    """

    options: dict[str, Any]
    defaults: Mapping[str, Any] | None
    inputs: Sequence[Path] = ()
    writes: Sequence[str] = ()
    overwrite: bool = False
    record: str = ANALYSIS


@dataclass
class OutputFolder:
    """A run writes in ``stage`` what is to appear in ``out``, and in ``pieces`` what is not.

    ``spared`` ends as the names of earlier results that were edited, and so were not removed.
    """

    out: Path
    run: Run
    work: Path
    spared: list[str] = field(default_factory=list)

    def open(self) -> None:
        """Refuse what can be foreseen, and clear what a killed run left half written."""
        self._move_in()
        self._new = Manifest(options=self.run.options, inputs=list(map(digest, self.run.inputs)))
        self._old = self._recorded()
        ours = self._old.unchanged(self.out)
        defaults = self.run.defaults
        self._same = defaults is not None and self._old.same_analysis(self._new, defaults)
        #: Whether the folder holds results that this run's will supersede.
        self.replaces = bool(ours) and not (self._same and self._old.version == __version__)
        if ours and not (self._same or self.run.overwrite):
            raise InputError(
                f"{self.out} holds the results of a different analysis. Choose another --out, or "
                "add --overwrite to replace them."
            )
        draws = [
            _name(path, self.out) for path in (self.out / DRAWS).rglob("*") if self._is_input(path)
        ]
        self._require_free([*self.run.writes, *filter(unlisted.is_draw, draws)], ours)
        self.pieces = self.work / fingerprint(self._new)[:16]
        self.stage = self.pieces / "results"
        for path in [*_files(self.stage), *_partial(self.out)]:
            if not (path.is_relative_to(self.stage / DRAWS) and path.name.startswith("z_")):
                path.unlink()

    def draws(self) -> Path:
        """Where to keep each bin's fit: in view at once, unless other results are there."""
        names = {_name(path, self.out) for path in unlisted.draws(self.out)}
        if self.replaces or names - self._old.files.keys():
            return self.stage / DRAWS
        files = self._old.files if self._same else {}
        replace(self._new, files=files).write(self.out / self.run.record)
        return self.out / DRAWS

    def publish(self) -> None:
        """Put the staged files in place of the old results."""
        old = self._recorded()
        ours = old.unchanged(self.out)
        files = {_name(path, self.stage): digest(path) for path in _files(self.stage)}
        self._require_free(self._differing(files), ours)
        if self._same:  # a report, say, that this run was not asked for stays
            files = old.files | files
        elif not self.replaces:  # the draws that it wrote in view
            files = ours | files
        self.spared = [n for n in old.files if n not in files | ours and (self.out / n).exists()]
        replace(self._new, files=files, complete=True).write(self.stage / self.run.record)
        self.stage.rename(self.work / "ready")
        try:
            self._move_in()
        except KeyboardInterrupt:
            self._move_in()
            raise
        shutil.rmtree(self.work)

    def _move_in(self) -> None:
        ready = self.work / "ready"
        if (record := ready / self.run.record).is_file():
            new, ours = Manifest.read(record), self._recorded().unchanged(self.out)
            waiting = {name: mark for name, mark in new.files.items() if (ready / name).exists()}
            changes = self._differing(waiting)
            self._require_free(changes, ours)
            for name in changes:
                if name not in ours:
                    set_aside(self.out / name)  # nothing but a draw can be there
                _move(ready / name, self.out / name)
            for name in ours.keys() - new.files.keys():
                if ours[name] not in new.inputs and not self._is_input(self.out / name):
                    (self.out / name).unlink()
                    for parent in Path(name).parents[:-1]:
                        remove_if_empty(self.out / parent)
            record.replace(self.out / self.run.record)
        shutil.rmtree(ready, ignore_errors=True)

    def _recorded(self) -> Manifest:
        """The folder's manifest, with the files of xcore's that it could not list."""
        path = self.out / self.run.record
        old = Manifest.read(path) if path.exists() else Manifest(complete=True)
        found: list[Path] = []
        if self.run.record == DETECTION and not path.exists():
            named = (self.out / name for name in self.run.writes)
            found = unlisted.detections(p for p in named if not p.with_name(DETECTION).exists())
        elif not old.complete:
            found = unlisted.draws(self.out)
        if old.version is None:
            found += unlisted.results(self.out, old.options)
            old = replace(old, options={**old.options, "command": unlisted.command_of(old.options)})
        return replace(
            old, files=old.files | {_name(path, self.out): digest(path) for path in found}
        )

    def _differing(self, files: dict[str, str]) -> list[str]:
        present = Manifest(files=files).unchanged(self.out)
        return [name for name in files if name not in present]

    def _require_free(self, names: Iterable[str], ours: dict[str, str]) -> None:
        remedy = "Move it, or choose another --out."
        for name in names:
            path = self.out / name
            if self._is_input(path):
                raise InputError(f"{path}: is also an input, and would be replaced. {remedy}")
            for parent in (self.out / part for part in Path(name).parents[:-1]):
                if _taken(parent) and not parent.is_dir():
                    raise InputError(f"{parent}: is a file, where a folder is needed. {remedy}")
            if _taken(path) and name not in ours and not unlisted.is_draw(name):
                raise InputError(
                    f"{path}: exists, and xcore did not write it or it has changed since, so not "
                    f"even --overwrite replaces it. {remedy}"
                )

    def _is_input(self, path: Path) -> bool:
        return path.exists() and any(path.samefile(source) for source in self.run.inputs)


@contextmanager
def output_folder(out: Path, run: Run) -> Iterator[OutputFolder]:
    """Lock ``out`` for a run, and publish what the run has staged if it ends without an error."""
    with workspace(out / ".xcore", out) as work:
        folder = OutputFolder(out, run, work / Path(run.record).stem)
        folder.open()
        yield folder
        folder.publish()


def _name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix()


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _partial(out: Path) -> list[Path]:
    """The scratch files of the only things that are written outside the stage."""
    scratch = ".partial-" + "[0-9a-f]" * 8
    return [*out.glob(f"{scratch}-{ANALYSIS}"), *(out / DRAWS).rglob(f"{scratch}-z_*.fits")]


def _taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:  # a subfolder may be a link to another disk
            raise
        with replacing(target) as scratch:
            shutil.copyfile(source, scratch)
