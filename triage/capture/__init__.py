"""A pid or a core -> Snapshot. Linux only; nothing here writes to the target."""
