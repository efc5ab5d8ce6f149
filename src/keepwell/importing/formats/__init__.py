"""One module for each program whose JSON or database Keepwell reads."""
