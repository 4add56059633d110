"""Put results in place without ever losing what was there, or showing what is unfinished."""

import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs
import filelock
import numpy as np
import xarray as xr

from relam.core.errors import DamagedStoreError, RelamError
from relam.core.manifest import MANIFEST, listed_files, read_manifest
from relam.core.storage import read_attributes


def workspace_of(output: Path) -> Path:
    """Return the folder beside an output that holds the unfinished work on it."""
    return output.with_name(f".{output.name}.partial")


def make_folder(folder: Path) -> None:
    """Make sure that there is a folder to write in."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise RelamError(f"You may not write in {folder}. Choose another output.")


@contextmanager
def locked(lock: Path, what: Path) -> Iterator[None]:
    """Hold a lock that the operating system releases if the process dies."""
    try:
        held = filelock.FileLock(lock, blocking=False).acquire()
    except filelock.Timeout:
        raise RelamError(
            f"Another process is writing {what}. Wait for it, or choose another output."
        ) from None
    with held:
        yield


@contextmanager
def workspace(output: Path) -> Iterator[Path]:
    """Lock an output and yield its workspace, which is kept only while there is work to resume."""
    folder = workspace_of(output)
    make_folder(output.parent)
    folder.mkdir(exist_ok=True)
    resumable = True
    try:
        with locked(folder / "lock", output):
            try:
                yield folder
                resumable = False
            finally:
                resumable = resumable and any(path.is_dir() for path in folder.iterdir())
    finally:
        if not resumable:
            shutil.rmtree(folder, ignore_errors=True)


def is_finished(output: Path, fingerprint: str) -> bool:
    """Return whether the output already holds this result, whole."""
    try:
        same = bool(read_attributes(output).get("fingerprint") == fingerprint)
        return same and bool(read_manifest(output))
    except RelamError:
        return False


def check_not_in_store(output: Path) -> None:
    """Refuse to write among the files of a store."""
    if store := next((p for p in output.parents if (p / "zarr.json").exists()), None):
        raise RelamError(f"{output} would lie inside the store {store}. Choose another output.")


def check_replaceable(output: Path, *, overwrite: bool) -> None:
    """Refuse an existing path, unless relam wrote all of it and may replace it."""
    check_not_in_store(output)
    if not output.exists():
        return
    try:
        read_attributes(output)
        read_manifest(output)
    except DamagedStoreError:
        if not overwrite:
            raise
    except RelamError as error:
        raise RelamError(f"{error} relam will not replace it: choose another output.") from None
    if not overwrite:
        raise RelamError(
            f"{output} exists, and was made with other settings or inputs. Choose another output, "
            "or add --overwrite."
        )
    for path in _foreign_files(output):
        raise RelamError(f"relam did not write {path}. Move it out before replacing the store.")


def _foreign_files(store: Path) -> Iterator[Path]:
    try:
        listed = {MANIFEST, *listed_files(store)}
    except DamagedStoreError:
        listed = None
    for path in store.rglob("*"):
        key = path.relative_to(store)
        looks_like_zarr = key.name == "zarr.json" or key.parts[1:2] == ("c",)
        is_ours = looks_like_zarr if listed is None else key.as_posix() in listed
        # macOS leaves this file in any folder that is looked at.
        if path.is_file() and not is_ours and key.name != ".DS_Store":
            yield path


def publish(finished: Path, output: Path) -> None:
    """Give a finished store its name. What it replaces goes with the workspace."""
    if output.exists():
        # A rename cannot replace a folder that holds files.
        output.rename(finished.with_name(f"replaced-{uuid.uuid4().hex}"))
    finished.rename(output)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which takes `path`'s name on success."""
    make_folder(path.parent)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@attrs.define
class Parts:
    """The finished work units of one result: files in `folder`, or in memory if there is none."""

    folder: Path | None
    _held: dict[int, xr.Dataset] = attrs.field(factory=dict, init=False)

    def __contains__(self, unit: int) -> bool:
        if self.folder is None:
            return unit in self._held
        # A crash of the whole machine can leave a renamed file without its content.
        return zipfile.is_zipfile(self.folder / f"{unit}.npz")

    def __setitem__(self, unit: int, part: xr.Dataset) -> None:
        if self.folder is None:
            self._held[unit] = part
            return
        dimensions = json.dumps({name: v.dims for name, v in part.variables.items()})
        with atomic_file(self.folder / f"{unit}.npz") as file:
            np.savez(file, dimensions, *(v.values for v in part.variables.values()))

    def __getitem__(self, unit: int) -> xr.Dataset:
        if self.folder is None:
            return self._held[unit]
        file = self.folder / f"{unit}.npz"
        try:
            with np.load(file) as saved:
                header, *arrays = saved.values()
        except zipfile.BadZipFile:
            file.unlink()
            raise RelamError(f"{file} was damaged. Run the command again to redo it.") from None
        layout = json.loads(str(header)).items()
        return xr.Dataset({name: (dims, a) for (name, dims), a in zip(layout, arrays, strict=True)})

    def saved(self) -> list[Path]:
        """Return the files of the parts that outlive this process."""
        return [] if self.folder is None else list(self.folder.glob("[0-9]*.npz"))

    def discard(self) -> None:
        """Drop parts that are no longer needed, or that can never make a result."""
        self._held.clear()
        if self.folder is not None:
            shutil.rmtree(self.folder, ignore_errors=True)
