"""Failures, told without naming a patient."""

import traceback


def anonymous_traceback(error: BaseException) -> str:
    """The frames and the kind of error. Its message is left out, as it may quote an id."""
    cause = getattr(error, "orig", None) or error
    reason = getattr(cause, "strerror", None) or getattr(cause, "sqlite_errorname", "")
    return f"{''.join(traceback.format_tb(error.__traceback__))}{type(cause).__name__} {reason}"
