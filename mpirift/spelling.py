"""Names as users type them: in any letter case, with spaces or hyphens for underscores, or misspelt."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


def lookup(word: str, known: Iterable[str]) -> str | None:
    """Return the one of `known` that `word` spells, if there is one."""
    return {_folded(name): name for name in known}.get(_folded(word))


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return "; did you mean ...?" for the nearest of `known`, or nothing if none is near."""
    by_folded = {_folded(name): name for name in known}
    nearest = get_close_matches(_folded(word), by_folded, n=1)
    return f"; did you mean {by_folded[nearest[0]]}?" if nearest else ""


def _folded(name: str) -> str:
    return re.sub(r"[ -]+", "_", name.lower())
