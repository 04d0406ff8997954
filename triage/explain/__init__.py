"""The stories, phrases and fixes that the rules share."""
