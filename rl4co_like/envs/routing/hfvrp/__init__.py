"""Vehicle routing with a mixed fleet."""
