"""What a plugin may add besides the five roles: file writers and report sections."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from relam.core.plugin import Plugin

if TYPE_CHECKING:
    from pathlib import Path

    import xarray as xr

    from relam.reporting.content import Findings, Section


class Writer(Plugin):
    """Exports a result in a foreign format.

    Attributes:
        suffixes: The file endings that select it.
    """

    role = "writer"
    suffixes: ClassVar[tuple[str, ...]]

    @abstractmethod
    def write(self, result: xr.Dataset, path: Path) -> None:
        """Write the result, or raise `RelamError` if the format cannot hold it."""


class Reporter(Plugin):
    """Adds sections to reports."""

    role = "reporter"

    @abstractmethod
    def sections(self, findings: Findings) -> Iterable[Section]:
        """Return a section for each thing that it has to say about these results, if any."""
