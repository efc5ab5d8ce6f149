"""Forming memories from what was said, by rules or by a model."""
