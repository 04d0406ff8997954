"""The locks, queues and events that Python code waits on and holds."""
