"""Reads the text of one frame: its function, place, arguments and locals."""
