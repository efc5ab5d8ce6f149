"""People, places and things. The server-memory toolset is a view of them."""
