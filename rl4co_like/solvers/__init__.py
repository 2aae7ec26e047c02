"""Classical search: numpy arrays in, solutions out. Import the module for the problem at hand."""
