"""Conversations: their messages, summaries and compression."""
