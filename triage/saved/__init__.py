"""The saved JSON: its records, how it is written and read, and how old files are migrated."""
