"""Every guess from source text or reachability. None of them can make a finding sure."""
