"""A live rank of a PyTorch job: its groups, the calls that it waits in, and its flight recorder."""
