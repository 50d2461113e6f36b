"""A report and its figures as one HTML file, which loads nothing and runs no script."""

import base64
import io
import pathlib
import warnings
from collections.abc import Iterable
from html import escape

from nestnet._common.types import FilePath
from nestnet._display.canvas import SINGLE, View, import_matplotlib
from nestnet._display.layout import Document, markup

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
  max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; line-height: 1.25 }
h2 { font-size: 1rem; margin: 0 }
section { display: flex; flex-wrap: wrap; gap: 0 1rem; padding: 0.5rem 0;
  border-top: 1px solid #ddd }
section h2 { flex: 0 0 8rem }
section > div { flex: 1 1 24rem; min-width: 0; overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: 0.1rem 1.2rem 0.1rem 0 }
th { border-bottom: 1px solid #999 }
td:first-child { overflow-wrap: anywhere; min-width: 7rem }
.figures { display: grid; gap: 1.5rem 2rem; padding-top: 1.5rem; border-top: 1px solid #ddd; }
@media print, (min-width: 44rem) { .figures { grid-template-columns: 1fr 1fr } }
figure { margin: 0; break-inside: avoid }
.wide { grid-column: 1 / -1 }
img { width: 100% }
figcaption { font-size: 0.87rem; color: #444 }
@media print { body { font-size: 10pt; margin: 0 } tr { break-inside: avoid } }
"""
#: Text stays text, which the browser sets in a font that has its characters. Names are repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "nestnet"}


def write_page(document: Document, views: Iterable[View], path: FilePath) -> None:
    target, title = pathlib.Path(path), escape(document.title)
    sections = "\n".join(
        f"<section><h2>{escape(heading)}</h2><div>{''.join(map(markup, blocks))}</div></section>"
        for heading, blocks in document.sections.items()
    )
    figures = "\n".join(_figure(number, view) for number, view in enumerate(views, start=1))
    page = (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{title}</h1>\n"
        f'{sections}\n<div class="figures">\n{figures}\n</div>\n</body>\n</html>\n'
    )
    target.write_bytes(page.encode("utf-8", "backslashreplace"))


def _figure(number: int, view: View) -> str:
    """Drawn without pyplot, so that no window opens, and in a style that suits a white page."""
    styles, figures = import_matplotlib("style"), import_matplotlib("figure")
    with styles.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        whole, stream = figures.Figure(SINGLE, 200, layout="constrained"), io.BytesIO()
        caption = view(ax := whole.add_subplot())
        # A legend beside the axes would squeeze them, so such a figure takes a whole row.
        legend = ax.get_legend()
        wide = legend is not None and legend.get_bbox_to_anchor().x0 > ax.bbox.x0
        whole.set_figwidth(SINGLE[0] * (2 if wide else 1))
        # `savefig` would draw it twice.
        canvas = import_matplotlib("backends.backend_svg").FigureCanvasSVG(whole)
        canvas.print_svg(stream, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(stream.getvalue()).decode('ascii')}"
    return (
        f'<figure class="{"wide" if wide else "narrow"}">'
        f'<img alt="{escape(ax.get_title("left"))}" src="{source}">'
        f"<figcaption><b>Figure {number}.</b> {escape(caption)}</figcaption></figure>"
    )
