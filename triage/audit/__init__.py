"""The shim that `--audit-gil` preloads, and what reads its records."""
