"""The backends and vector stores. Each module is imported only when its scheme is chosen."""
