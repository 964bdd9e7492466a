"""Names as users type them: in any letter case, with spaces or hyphens for underscores, or misspelt."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import product

#: Names that mean something in the field, where one letter can make another quantity or model. Each text stands for
#: all the ways to join one alternative from each of its parts. A few that nobody uses do no harm.
_REAL_NAMES = (
    "mass_,m 1,2 ,_source,_src,_z",
    "chirp_mass,total_mass ,_source,_src,_z",
    "spin_,chi_,s,a_ 1,2 ,x,y,z,p,l,_perp",
    "mass_ratio,symmetric_mass_ratio,chi_eff,chi_p,tilt_1,tilt_2,theta_jn,phi,psi,psd,ra,dec,redshift",
    "ecliptic_,galactic_ longitude,latitude,colatitude",
    "f_ min,max,ref,low,mid",
    "mbhb,sobhb,sbbh,vgb,dgb,igb,gb,unequal_arm,anisotropic",
    "IMRPhenom A,B,C,D,P,Pv2,Pv3,X,XAS,XP,XCP,XE,XO4a,XODE,XPNR,T,TP,TE ,HM",
    "SEOBNRv 2,4,5 ,P,E,T ,HM ,_ROM,_PA,_opt",
    "NRSur7dq4,NRHybSur2dq15,NRHybSur3dq8 ,_CCE,Tidal",
    "IMRPhenomHM,EOBNR",
)


def lookup(word: str, known: Iterable[str]) -> str | None:
    """Return the one of `known` that `word` spells, if there is one."""
    return {_folded(name): name for name in known}.get(_folded(word))


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return "; did you mean ...?" if `word` is one of `known` misspelt or cut short, and otherwise nothing.

    A name that is, or lies as near to, another real quantity or model gets none: taking it would change the physics.
    """
    errors = {name: _n_errors(word, name) for name in known if _may_be_meant(word, name)}
    if not errors:
        return ""
    fewest = min(errors.values())
    meant = [name for name in errors if errors[name] == fewest]
    real = {
        _letters("".join(parts)) for text in _REAL_NAMES for parts in product(*(p.split(",") for p in text.split()))
    }
    if any(_n_errors(word, other) <= min(fewest, 2) for other in real - set(map(_letters, meant))):
        return ""
    return f"; did you mean {' or '.join(meant)}?"


def _may_be_meant(word: str, name: str) -> bool:
    typed, right = _letters(word), _letters(name)
    if typed == right:
        return True
    # Another number names another body or version, and a further word, as in mass_1_source, another quantity.
    if re.findall(r"\d", typed) not in ([], re.findall(r"\d", right)) or f"_{_folded(name)}_" in f"_{_folded(word)}_":
        return False
    cut_short = typed in right and len(typed) >= max(4, len(right) / 2)
    return cut_short or _n_errors(word, name) <= (0 if len(typed) < 3 else 1 if len(typed) < 7 else 2)


def _n_errors(word: str, name: str) -> int:
    """Count the letters that are wrong, missing, added or out of place."""
    typed, right = _letters(word), _letters(name)
    n_shared = sum(block.size for block in SequenceMatcher(None, typed, right).get_matching_blocks())
    return max(len(typed), len(right)) - n_shared


def _letters(name: str) -> str:
    """Drop what never tells two names apart: case, separators, and the IMR of the Phenom models."""
    return _folded(name).replace("_", "").removeprefix("imr")


def _folded(name: str) -> str:
    return re.sub(r"[ -]+", "_", name.lower())
