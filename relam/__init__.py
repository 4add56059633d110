"""Predict, explain and model the collapse of turbulence and other extreme events.

Names load on first use, so that importing relam, or a plugin that builds on it, costs little.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
