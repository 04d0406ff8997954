"""A core file, which may come from another machine."""
