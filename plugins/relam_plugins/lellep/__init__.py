"""The studies of Lellep, Prexl, Eckhardt & Linkmann, J. Fluid Mech. 942, A2 (2022)."""

from pathlib import Path

from relam import hookimpl


@hookimpl
def relam_studies() -> list[Path]:
    """Register the studies."""
    return sorted(Path(__file__).parent.glob("*.toml"))
