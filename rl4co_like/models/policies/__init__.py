"""Policies and their decoding, in plain torch."""
