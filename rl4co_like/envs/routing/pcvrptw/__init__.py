"""Vehicle routing with time windows and optional customers."""
