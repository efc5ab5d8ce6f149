"""Keeping stores equal through a folder that something else carries between machines."""
