"""Policies and baselines on datasets: one measurement, or a table and curves over seeds."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
