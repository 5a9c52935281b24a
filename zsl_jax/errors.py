"""What the library raises and warns with when the cause lies with the user's input."""

import difflib
from collections.abc import Iterable


class ZslError(ValueError):
    """A mistake that the user can mend. The message names the place, the cause and the remedy."""


class DivergedError(ZslError):
    """Training blew up, so there is no result to report."""


class ZslWarning(UserWarning):
    """The work goes on, but the user should know this before trusting the result."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with its leading space, that names the nearest known word; or nothing."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
