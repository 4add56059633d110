"""The command line. Each command parses, calls one library function and prints."""

import sys
import warnings

from relam.cli.commands import app
from relam.core.errors import RelamError, RelamWarning

__all__ = ["app", "main"]


def main() -> None:
    """Run a command, showing a user's mistake as a short message and not as a traceback."""
    usual = warnings.formatwarning
    warnings.formatwarning = lambda message, category, *rest: (  # type: ignore[assignment]
        f"Warning: {message}\n"
        if issubclass(category, RelamWarning)
        else usual(message, category, *rest)
    )
    try:
        app(prog_name="relam")
    except (RelamError, OSError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError as error:
        sys.exit(f"Error: out of memory. {error} Ask for less, or use fewer --workers.")
