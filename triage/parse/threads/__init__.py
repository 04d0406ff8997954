"""Puts stacks together into threads and processes."""
