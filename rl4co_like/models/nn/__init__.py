"""Layers. None names a problem."""
