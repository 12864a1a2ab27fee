"""Errors that are shown to users as they are. None may quote a cell: give the column and the row number."""

from collections.abc import Iterable
from difflib import get_close_matches


class XgenError(Exception):
    """A failure with a message that is safe to show, and the exit status that goes with it."""

    exit_status = 1


class InputError(XgenError, ValueError):
    """Bad input or a bad spec. The message gives the place, the cause and the fix."""

    exit_status = 2


class Refused(XgenError):
    """A release that may not go on: blocked, rejected, not yet approved or not verified."""

    exit_status = 3


def suggest(name: object, known: Iterable[object]) -> str:
    """The fix for an unknown name, as a sentence.

    >>> suggest("zip_code", ["zip", "age"])
    'Did you mean "zip"?'
    >>> suggest("height", ["zip", "age"])
    'Choose from "zip", "age".'
    """
    names = {str(option).casefold(): str(option) for option in known}
    if nearest := get_close_matches(str(name).casefold(), names, n=1, cutoff=0.5):
        return f'Did you mean "{names[nearest[0]]}"?'
    shown = ", ".join(f'"{option}"' for option in list(names.values())[:12])
    return f"Choose from {shown}{' and others' if len(names) > 12 else ''}." if names else "There are none."


class Notice(UserWarning):
    """Something that a user of the Python API should know, and that a command prints."""
