"""Reads CPython's frames and objects from its memory. Nothing is run in it, or stopped."""
