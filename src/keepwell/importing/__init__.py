"""Import and export: containers, a reader for each format, and the merge into a namespace."""
