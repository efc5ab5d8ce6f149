"""What the tools do, as decisions over a snapshot of the log."""
