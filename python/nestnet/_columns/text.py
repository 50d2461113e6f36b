"""Text as people type it: when two labels are the same, and when text is no label at all."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

#: All but superscripts, subscripts and fractions, whose plain forms mean something else (10², 102).
_FOLDABLE = re.compile(r"[^²³¹¼-¾\u2070-\u209f\u2150-\u215f]+")
_PLAIN_NUMBER = re.compile(r"[-+]?\d*\.?\d+")

_SYMBOL = r"[$¢-¥\u20a0-\u20bf]"
_CURRENCY = (
    rf"[A-Z]{{0,2}}{_SYMBOL}|Rs\.?|kr\.?|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|RMB|HKD|SGD|INR|KRW|"
    "SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|ILS|AED|BRL|MXN|ZAR"
)
_DIGITS = r"[.,]?\d[\d.,'\u2019\s]*(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"(?:[\s(=~+\-−]|{_CURRENCY})*{_DIGITS}(?:[\s%)]|{_SYMBOL})*")
#: Ordinals (1st) and codes (2a, 4G, 17q) have no unit.
_WITH_UNIT = re.compile(
    rf"[-+−~]?{_DIGITS}(?!(?:st|nd|rd|th)$)"
    r"(?P<unit>(?:[^\W\d]|°)[^\s\d]+[23]?|[^\W\d]?/\S+|(?<=\s)[^\W\d]|[ghklmsyKLM°])"
)
_AMOUNT = rf"(?:{_CURRENCY})?\s*[-−]?{_DIGITS}[^\s\d]*?"
_BAND = re.compile(
    rf"(?:[<>≤≥]=?\s*{_AMOUNT}|{_AMOUNT}\s*(?:\+|(?:or|and) \w+|(?:[-–]|to)\s*{_AMOUNT}))(?: \S+)?"
)
#: A genotype as a VCF file has it (0/1, 1|0, ./.), or a short ratio. Like a band, it is a level.
_GENOTYPE = re.compile(r"(?:\d\d?|\.)(?:[/|](?:\d\d?|\.))+")
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?(?:ember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _GAP = r"\d\d?(?:st|nd|rd|th)?", r"[-/.,\s]"
_DATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{4})"
    r"|(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? )?"
    rf"(?:(?:\d{{4}}|{_DAY}){_GAP}*{_MONTH}(?:{_GAP}*\d{{2,4}})?|{_MONTH}{_GAP}*\d{{4}}"
    rf"|{_MONTH}{_GAP}+{_DAY}(?:{_GAP}+\d{{2,4}})?)"
    # A month's name in any language.
    r"|\d\d?\.? (?:de )?[^\W\d]{3,}\.? (?:de )?(?:19|20)\d\d)(?:[ T,:].*)?",
    re.IGNORECASE,
)
#: More numbers than this are measurements. Fewer may be counts beside a band: 0, 1, 2, 3+.
_FEW = 12


def tidy(text: str) -> str:
    """The one spelling of a label: no outer spaces, and one Unicode form. Blank text becomes ""."""
    if not text.isascii():
        text = text.replace("\u200b", "").replace("\ufeff", "")
        text = _FOLDABLE.sub(lambda part: unicodedata.normalize("NFKC", part[0]), text)
    return text.strip()


def decoded(label: str | bytes) -> str:
    """Bytes, as HDF5 and SAS files give them, read as UTF-8. Other bytes become escapes."""
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else label


def caseless(text: str) -> str:
    return tidy(text).casefold()


def match(labels: Iterable[str], known: Sequence[str]) -> list[str | None]:
    """For each of `labels`, the one of `known` that it stands for, or None.

    That is the same text; or else the only one that is the same once tidied; or else the only one
    that is the same but for its case, or as a number ("01" and 1, True and 1).
    """
    exact = set(known)
    found = {label: label if label in exact else None for label in labels}
    for key in (tidy, _loose):
        if unmatched := [label for label, level in found.items() if level is None]:
            keys = [key(level) for level in known]
            counts = Counter(keys)
            sole = {k: level for k, level in zip(keys, known, strict=True) if counts[k] == 1}
            found.update((label, sole.get(key(label))) for label in unmatched)
    return [found[label] for label in labels]


def _loose(label: str) -> str | Decimal:
    label = caseless(label)
    label = {"true": "1", "false": "0"}.get(label, label)
    return Decimal(label) if _PLAIN_NUMBER.fullmatch(label) else label


def check_case(owner: str, labels: Iterable[str | bytes]) -> None:
    """Labels that differ only in case may be a slip, or distinct, like the genotypes Aa and aa."""
    seen: dict[str, Any] = {}
    for label in labels:
        if (other := seen.setdefault(decoded(label).casefold(), label)) != label:
            raise ValueError(
                f"{owner} has both {other!r} and {label!r}, which differ only in case. Spell them "
                "alike, or give it a categorical dtype if they are distinct."
            )


def _are_counts(numbers: Sequence[str]) -> bool:
    """Whether all are whole, and within a short range."""
    wholes = [re.fullmatch(r"(\d{1,9})(?:\.0)?\D*", number) for number in numbers]
    values = [int(whole[1]) for whole in wholes if whole]
    return all(wholes) and max(values, default=0) - min(values, default=0) < _FEW


def are_dates(levels: Sequence[str]) -> bool:
    return 2 * sum(bool(_DATE.fullmatch(level)) for level in levels) > len(levels)


def number_among(levels: Sequence[str], counts: Any) -> str | None:
    """If most levels, or most rows, are numbers held as text: the level that best shows why."""
    bands = [
        bool(
            _GENOTYPE.fullmatch(level) or (_BAND.fullmatch(level) and not _NUMBER.fullmatch(level))
        )
        for level in levels
    ]
    units = [
        None if band or not (found := _WITH_UNIT.fullmatch(level)) else found["unit"].lower()
        for level, band in zip(levels, bands, strict=True)
    ]
    # A word after a number is a unit if most levels share it, unlike "1 low", "2 high".
    uses = Counter(unit.rstrip("s") for unit in units if unit)
    measured = uses.total() > _FEW or 2 * max(uses.values(), default=0) > max(len(levels), 2)
    numeric = np.array(
        [
            bool(_NUMBER.fullmatch(level) or (measured and unit))
            for level, unit in zip(levels, units, strict=True)
        ],
        dtype=bool,
    )
    numbers = [level for level, flag in zip(levels, numeric, strict=True) if flag]
    if any(bands) and _are_counts(numbers):
        return None
    if 2 * len(numbers) > len(levels) or 2 * counts[numeric].sum() > counts.sum():
        return next((level for level in levels if not _PLAIN_NUMBER.fullmatch(level)), levels[0])
    return None
