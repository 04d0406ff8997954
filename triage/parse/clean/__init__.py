"""Takes away what is not the dump: the log around it, prefixes, wraps and look-alike lines."""
