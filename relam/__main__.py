"""Let `python -m relam` stand for `relam`."""

from relam.cli import main

main()
