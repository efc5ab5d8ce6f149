"""Files, zips, JSON, tables and Markdown. They know no product."""
