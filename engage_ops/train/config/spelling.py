"""Looking up what a user typed."""

import difflib
from collections.abc import Iterable


def _fold(name: str) -> str:
    return name.strip().casefold().replace("-", "").replace("_", "")


def find_name(name: str, known: Iterable[str]) -> str | None:
    """The known spelling of `name`, ignoring letter case, dashes and underscores."""
    return next((candidate for candidate in known if _fold(candidate) == _fold(name)), None)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or nothing if none is close."""
    spellings = {_fold(candidate): candidate for candidate in known}
    close = difflib.get_close_matches(_fold(name), spellings, n=1, cutoff=0.7)
    return f" Did you mean '{spellings[close[0]]}'?" if close else ""


def match_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Like `find_name`, but an unknown name is an error."""
    known = list(known)
    found = find_name(name, known)
    if found is None:
        raise ValueError(f"unknown {kind} '{name}'.{suggestion(name, known)} Choices: {', '.join(known)}.")
    return found
