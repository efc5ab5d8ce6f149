"""Recall and capture for coding agents. It runs on every prompt, so nothing here imports the MCP server."""
