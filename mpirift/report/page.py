"""One HTML file that needs nothing else, with its figures also as files. All text that goes in is escaped."""

import base64
import io
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from mpirift.runtime.status import WriteError

#: How a page shows each verdict, and the verdict's class in page.css.
PASS, WARN, FAIL, OPEN = "ok", "warning", "FAILED", "not checked"
_CLASSES = {PASS: "pass", WARN: "open", FAIL: "fail", OPEN: "open"}

_PIXELS_PER_INCH = 125
_TEXT_WIDTH = 110
#: The formats of a figure's files, and how they are saved.
_FORMATS: dict[str, dict] = {"png": {"pil_kwargs": {"compress_level": 3}}, "pdf": {"metadata": {"CreationDate": None}}}


@dataclass(frozen=True)
class Table:
    """The first `n_text` columns hold text, and the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    n_text: int = 1

    def text(self) -> str:
        """Return aligned lines."""
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        return "\n".join(
            "  ".join(
                (cell.ljust if index < self.n_text else cell.rjust)(widths[index]) for index, cell in enumerate(row)
            ).rstrip()
            for row in (self.header, *self.rows)
        )

    def html(self) -> str:
        """Return the table's element."""

        def line(tag: str, cells: Sequence[str]) -> str:
            kinds = ["number" if index >= self.n_text else _CLASSES.get(cell, "") for index, cell in enumerate(cells)]
            return (
                "<tr>"
                + "".join(
                    f'<{tag} class="{kind}">{escape(cell)}</{tag}>' for kind, cell in zip(kinds, cells, strict=True)
                )
                + "</tr>\n"
            )

        body = "".join(line("td", row) for row in self.rows)
        return f'<div class="table"><table><thead>{line("th", self.header)}</thead><tbody>{body}</tbody></table></div>'


class Page:
    """Collects a page from top to bottom. Add figures inside `paper_style`.

    Paragraphs and tables that are `printed` also make up its `text`, for the terminal.
    """

    def __init__(self, title: str) -> None:
        self._title = title
        self._parts: list[str] = []
        self._headings: list[str] = []
        self._figures: dict[str, bytes] = {}
        self._printed: list[str] = []

    @property
    def text(self) -> str:
        """What is printed."""
        return "\n\n".join(self._printed)

    def heading(self, text: str) -> None:
        """Begin a section, and link to it from the top."""
        self._parts.append(f'<h2 id="section-{len(self._headings)}">{escape(text)}</h2>')
        self._headings.append(text)

    def paragraph(self, text: str, verdict: str = "", printed: bool = False) -> None:
        """Add text, as a coloured banner if it gives a `verdict`."""
        self._parts.append(f'<p class="{_CLASSES.get(verdict, "")}">{escape(text)}</p>')
        if printed:
            self._printed.append(wrapped(text))

    def listing(self, text: str) -> None:
        """Add text that keeps its lines."""
        self._parts.append(f"<pre>{escape(text)}</pre>")

    def table(self, table: Table, printed: bool = False) -> None:
        """Add a table."""
        self._parts.append(table.html())
        if printed:
            self._printed.append(table.text())

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        """Add a figure, which is also written as `name`.png and `name`.pdf."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # a label in a script that the fonts lack
            # Lay it out once, on the canvas that makes the PNG. With an engine, savefig draws each file twice.
            FigureCanvasAgg(figure)
            if engine := figure.get_layout_engine():
                engine.execute(figure)
                figure.set_layout_engine(None)
            for kind, options in _FORMATS.items():
                figure.savefig(stream := io.BytesIO(), format=kind, **options)
                self._figures[f"{name}.{kind}"] = stream.getvalue()
        source = base64.b64encode(self._figures[f"{name}.png"]).decode()
        width, height = figure.get_size_inches() * _PIXELS_PER_INCH
        self._parts.append(
            f'<figure><img alt="{escape(name)}" width="{width:.0f}" height="{height:.0f}" '
            f'src="data:image/png;base64,{source}"><figcaption>{escape(caption)} '
            f"<code>{escape(name)}.pdf</code></figcaption></figure>"
        )

    def write(self, path: Path, figure_folder: Path) -> None:
        """Write the page and its figures."""
        for name, content in self._figures.items():
            write_file(figure_folder / name, content)
        style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
        links = "".join(f'<a href="#section-{index}">{escape(text)}</a>' for index, text in enumerate(self._headings))
        write_file(
            path,
            "\n".join(
                [
                    '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
                    '<meta http-equiv="Content-Security-Policy" '
                    """content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">""",
                    '<meta name="viewport" content="width=device-width, initial-scale=1">',
                    '<link rel="icon" href="data:,">',
                    f"<title>{escape(self._title)}</title>",
                    f"<style>{style}</style></head><body>",
                    f"<h1>{escape(self._title)}</h1><nav>{links}</nav>",
                    *self._parts,
                    "</body></html>\n",
                ]
            ).encode(),
        )


def wrapped(text: str, indent: str = "") -> str:
    """Return a paragraph for the terminal. Its first line begins with `indent`, and the others with as many spaces."""
    return textwrap.fill(
        text,
        _TEXT_WIDTH,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


def write_file(path: Path, content: bytes) -> None:
    """Write a file and the folders above it, or raise WriteError."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror}") from error
