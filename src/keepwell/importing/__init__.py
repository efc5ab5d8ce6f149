"""Import and export.

`sources.py` lists the files, and a reader in `formats/` turns each into the values of `items.py`. `entries.py` checks
those and sorts them into batches, `merging.py` drafts each batch, and `importing.py` commits it.
"""
