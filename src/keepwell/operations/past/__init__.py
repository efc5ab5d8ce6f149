"""Going back: checkpoints, restores, undo, history and file snapshots."""
