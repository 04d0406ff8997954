"""What the kernel says of a process, and how its threads are copied."""
