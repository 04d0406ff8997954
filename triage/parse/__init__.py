"""Text -> Snapshot. A capture needs only a few of these modules, so none is imported here."""
