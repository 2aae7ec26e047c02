"""Vehicle routing, solved by removing customers from whole routes and inserting them again."""
