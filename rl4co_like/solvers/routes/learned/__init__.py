"""Steps of ruin and recreate in which a small network chooses the customers and their order."""
