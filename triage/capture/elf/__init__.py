"""The program's files as they are loaded: symbols, lines and unwind tables."""
