"""The flexible flow shop."""
