"""Sets one description of a report as plain text or as HTML, and tables as data frames."""

import importlib
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

WIDTH = 100
_LONGEST_NAME = 40


@dataclass(frozen=True)
class Grid:
    """A table whose first row is its header, and whose first column names the rows."""

    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Document:
    """A title, and under each heading some paragraphs and tables."""

    title: str
    sections: dict[str, list[str | Grid]]

    def text(self) -> str:
        """Paragraphs wrapped at `WIDTH`, in characters that the standard output can encode."""
        lines, indent = [_printable(self.title), ""], max(map(len, self.sections)) + 2
        for heading, blocks in self.sections.items():
            body = [line for block in blocks for line in _lines(block, WIDTH - indent)]
            lines += [f"{'' if k else heading:{indent}}{line}" for k, line in enumerate(body)]
        return "\n".join(lines)

    def table(self) -> dict[str, list[str]]:
        """A row for each section, with its paragraphs."""
        paragraphs = ([b for b in each if isinstance(b, str)] for each in self.sections.values())
        return {"section": list(self.sections), "text": [*map(" ".join, paragraphs)]}

    def html(self) -> str:
        style = 'style="text-align:left;vertical-align:top"'
        rows = "".join(
            f"<tr><th {style}>{escape(heading)}</th><td {style}>{''.join(map(markup, blocks))}"
            "</td></tr>"
            for heading, blocks in self.sections.items()
        )
        # Without these classes, a notebook sets what lies between two dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f"<table>{rows}</table></div>"
        )


class Summary(str):
    """A document's text, which a prompt shows as it prints and a notebook shows as HTML."""

    html: str

    @classmethod
    def of(cls, document: Document) -> "Summary":
        summary = cls(document.text())
        summary.html = document.html()
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def number(value: float, digits: int = 4) -> str:
    """Significant digits, with an exponent only for what is very large or small."""
    if value != value:
        return "n/a"
    if 999.5 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    rounded = f"{value + 0.0:.{digits}g}"
    return f"{float(rounded):,.0f}" if "e+" in rounded and abs(value) < 1e6 else rounded


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """The first names, quoted, and how many more there are."""
    quoted = [repr(shortened(name)) for name in names[:most]]
    quoted += [f"{len(names) - most:,} more"] * (len(names) > most)
    return " and ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))


def shortened(name: str, length: int = _LONGEST_NAME) -> str:
    """Cuts the middle, since both a column and its level matter."""
    half = (length - 3) // 2
    return name if len(name) <= length else f"{name[:half]}...{name[-half:]}"


def visible(words: str) -> str:
    """With control characters and the like spelled out, as in a Python string."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in words)


def _printable(words: str) -> str:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not "²".encode(encoding, "ignore"):
        words = words.replace("²", "^2")
    return visible(words).encode(encoding, "backslashreplace").decode(encoding)


def _lines(block: str | Grid, width: int) -> Iterator[str]:
    if isinstance(block, str):
        yield from textwrap.wrap(_printable(block), width, break_on_hyphens=False)
        return
    rows = [[shortened(_printable(cell)) for cell in row] for row in block.rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    # Columns that do not fit go on below, beside the rows' names again.
    parts: list[list[int]] = [[]]
    for k, needed in enumerate(widths):
        if parts[-1] and first + sum(widths[j] + 2 for j in parts[-1]) + needed + 2 > width:
            parts.append([])
        parts[-1].append(k)
    for part in parts:
        for name, *cells in rows:
            yield "  ".join(
                [name.ljust(first), *(cells[k].rjust(widths[k]) for k in part)]
            ).rstrip()


def markup(block: str | Grid) -> str:
    if isinstance(block, str):
        return f"<div>{escape(visible(block))}</div>"
    rows = ""
    for at, row in enumerate(block.rows):
        tag = "td" if at else "th"
        cells = (
            f'<{tag} style="text-align:{"right" if k else "left"}">{escape(visible(cell))}</{tag}>'
            for k, cell in enumerate(row)
        )
        rows += f"<tr>{''.join(cells)}</tr>"
    return f'<table style="margin:0.3em 0">{rows}</table>'


def data_frame(columns: dict[str, Any]) -> Any:
    """A pandas data frame, or a polars one if only that is installed."""
    for library in ("pandas", "polars"):
        try:
            module = importlib.import_module(library)
        except ImportError:
            continue
        return module.DataFrame(columns)
    raise ImportError("to_frame needs pandas or polars. Run: pip install pandas")
