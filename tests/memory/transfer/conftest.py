from import_fixtures import bring, bring_sample, memory

__all__ = ["bring", "bring_sample", "memory"]
