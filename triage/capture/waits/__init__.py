"""Tells from a thread's system call what it waits for, and who can end the wait."""
