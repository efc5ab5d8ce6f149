"""Signing in with OAuth, for remote connectors. The protocol is the MCP SDK's; this is what it leaves to a server."""
