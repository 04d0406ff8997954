"""The one exception that users see."""


class TriageError(Exception):
    """The job could not be done. The message gives the cause and the next step."""
