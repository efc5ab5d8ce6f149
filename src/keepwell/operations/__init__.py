"""The functions behind the methods of `Memory`. Each reads a snapshot of the log, and may draft one commit."""
