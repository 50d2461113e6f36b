"""A diagnostic, and the warnings that some of them raise."""

from collections.abc import Sequence
from dataclasses import dataclass

from sklearn.exceptions import ConvergenceWarning

from nestnet._common.arguments import warn_caller
from nestnet._common.stored import Stored

#: The codes that mean "this number may be wrong", and so raise a warning.
_WARNED = (
    "tuning_split",
    "duplicate_rows",
    "separation",
    "suspect_column",
    "outlier",
    "offset_scale",
    "threshold",
)


#: The most different messages of one code in a warning. Thousands of targets may each have one.
_MOST_MESSAGES = 10


class DiagnosticWarning(UserWarning):
    """A model or its score may be wrong. Each line is one `Diagnostic`, starting with its code."""


@dataclass(frozen=True)
class Diagnostic(Stored):
    """A reason to trust a model or its score less.

    Attributes
    ----------
    code
        Its kind, for programs, such as "duplicate_rows".
    message
        What was seen, and what to do.
    """

    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def findings(**messages: str | None) -> list[Diagnostic]:
    return [Diagnostic(code, message) for code, message in messages.items() if message]


def warn_of(diagnostics: Sequence[Diagnostic]) -> None:
    """Raises at most one `ConvergenceWarning` and one `DiagnosticWarning`, at the user's line."""
    if missed := [found for found in diagnostics if found.code == "not_converged"]:
        warn_caller(missed[0].message, ConvergenceWarning)
    lines = []
    for code in _WARNED:
        distinct = dict.fromkeys(str(found) for found in diagnostics if found.code == code)
        lines += list(distinct)[:_MOST_MESSAGES]
        if (more := len(distinct) - _MOST_MESSAGES) > 0:
            lines.append(f"{code}: {more:,} more are in the diagnostics of each result.")
    if lines:
        warn_caller("\n".join(lines), DiagnosticWarning)
