"""Reading files, zips, JSON, SQLite and Markdown, without knowing which program wrote them."""
