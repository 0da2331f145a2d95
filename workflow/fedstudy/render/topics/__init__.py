"""What the tables and figures show, a file for each topic."""
