"""Runs a command, a test or a launcher, and diagnoses what hangs."""
