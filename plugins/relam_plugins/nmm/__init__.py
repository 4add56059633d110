"""The nine-mode model of Moehlis, Faisst & Eckhardt, New J. Phys. 6, 56 (2004)."""

from relam import hookimpl
from relam_plugins.nmm.source import NineModeModel

__all__ = ["NineModeModel"]


@hookimpl
def relam_plugins() -> list[type[NineModeModel]]:
    """Register the flow source."""
    return [NineModeModel]
