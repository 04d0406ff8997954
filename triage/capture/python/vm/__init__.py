"""CPython's own structures: objects, code, frames and thread states."""
