"""Moving memories between stores: import, export and merging."""
