"""Turns copies of registers and stacks into frames."""
