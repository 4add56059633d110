"""Checksums for the files of a store, because Zarr reads a missing chunk as zeros."""

import json
import zlib
from pathlib import Path
from typing import Self

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore, WrapperStore

from relam.core.errors import DamagedStoreError

# A subgroup is the one place in a store that plain xarray passes over without a warning.
MANIFEST = "manifest/zarr.json"

Manifest = dict[str, list[int]]
"""The size and CRC-32 of each file, by its path within the store."""


def write_manifest(root: Path) -> None:
    """Record every file of a finished store."""
    files = sorted(path for path in root.rglob("*") if path.is_file())
    manifest = {path.relative_to(root).as_posix(): _entry(path.read_bytes()) for path in files}
    (root / MANIFEST).parent.mkdir()
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"files": manifest}}
    (root / MANIFEST).write_text(json.dumps(group), encoding="utf-8")


def listed_files(root: Path) -> Manifest:
    """Return the manifest as it was written."""
    try:
        return dict(json.loads((root / MANIFEST).read_bytes())["attributes"]["files"])
    except (FileNotFoundError, ValueError, KeyError):
        raise damaged(root, MANIFEST, "is missing or unreadable") from None


def read_manifest(root: Path) -> Manifest:
    """Return the manifest, after checking that each file is there and has its size."""
    manifest = listed_files(root)
    for key, (size, _) in manifest.items():
        if not (root / key).is_file():
            raise damaged(root, key, "is missing")
        if (root / key).stat().st_size != size:
            raise damaged(root, key, "has changed")
    return manifest


def damaged(root: Path, key: str, fault: str) -> DamagedStoreError:
    """Return the error for a store with a faulty file."""
    return DamagedStoreError(
        f"{root} is damaged: {key} {fault}. Restore it from a copy, or make it again with "
        "--overwrite."
    )


class CheckedStore(WrapperStore[LocalStore]):
    """A store that checks each file as it is read, so that opening a large one stays quick."""

    def __init__(self, store: LocalStore, manifest: Manifest) -> None:
        super().__init__(store)
        self._manifest = manifest

    def _with_store(self, store: LocalStore) -> Self:
        return type(self)(store, self._manifest)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        content = await super().get(key, prototype, byte_range)
        if key in self._manifest and byte_range is None:
            found = None if content is None else _entry(content.as_numpy_array().data)
            if found != self._manifest[key]:
                raise damaged(self._store.root, key, "has changed")
        return content


def _entry(content: bytes | memoryview) -> list[int]:
    return [len(content), zlib.crc32(content)]
