"""`triage run` and the pytest plugin, which watch a command until it hangs."""
