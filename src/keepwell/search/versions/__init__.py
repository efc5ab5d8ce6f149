"""Telling when two memories are versions of one fact, and which is the current one."""
