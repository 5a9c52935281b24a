"""Names as people type them: the one place that decides whether two are the same."""

import collections
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from jaxtyping import Int

from zsl_jax.errors import ZslError, did_you_mean

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u00ad"))
_PLAIN_PUNCTUATION = str.maketrans("‘’“”‐‑–—", "''\"\"----")


def tidy(name: object) -> str:
    """A name as it is kept: composed accents, single spaces, nothing invisible."""
    text = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def name_key(name: object) -> str:
    """A name as it is compared: tidy, in one letter case, with plain quotes and dashes."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold().translate(_PLAIN_PUNCTUATION)


def name_finder(known: Sequence[str]) -> Callable[[object], list[int]]:
    """A function that gives the places in `known` that a name could mean.

    The exact spelling wins, so that `A` and `a` can be two classes.
    """
    exact = {tidy(name): [place] for place, name in enumerate(known)}
    folded = collections.defaultdict(list)
    for place, name in enumerate(known):
        folded[name_key(name)].append(place)
    return lambda name: exact.get(tidy(name)) or folded.get(name_key(name), [])


def match_classes(
    names: Iterable[object], class_names: Sequence[str], where: str
) -> Int[np.ndarray, " names"]:
    """Each name's place in `class_names`. `where` opens the message about one that has none."""
    find = name_finder(class_names)
    ids = [only_place(name, find(name), class_names, where) for name in map(tidy, names)]
    return np.array(ids, dtype=np.int64)


def only_place(name: str, places: list[int], class_names: Sequence[str], where: str) -> int:
    if not places:
        hint = did_you_mean(name, class_names) or f" The classes are {some_of(class_names)}."
        raise ZslError(f"{where}: there is no class {name!r}.{hint}")
    if len(places) > 1:
        rivals = some_of([class_names[place] for place in places])
        raise ZslError(f"{where}: {name!r} could be any of {rivals}. Spell it exactly.")
    return places[0]


def split_list(names: str | Iterable[object] | None, known: Sequence[str]) -> list[str]:
    """The items of a list typed as `A,B,C`. A known name may hold commas itself."""
    if not isinstance(names, str):
        return [] if names is None else [tidy(name) for name in names]
    find, parts, items = name_finder(known), names.split(","), []
    while parts:
        taken = next((n for n in range(len(parts), 1, -1) if find(",".join(parts[:n]))), 1)
        items.append(tidy(",".join(parts[:taken])))
        del parts[:taken]
    return [item for item in items if item]


def some_of(names: Sequence[str], most: int = 6) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(str(name)) for name in names[:most]) + rest
