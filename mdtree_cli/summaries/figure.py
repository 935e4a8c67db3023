"""A summary tree as a PDF, SVG or PNG file. In the first two, names stay text."""

import warnings
from pathlib import Path

from matplotlib import font_manager, style
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from mdtree_cli.errors import InputError
from mdtree_cli.formats.destination import replacing
from mdtree_cli.formats.limits import MAX_PLOTTED_NAME, MAX_PLOTTED_TAXA
from mdtree_cli.formats.source import excerpt
from mdtree_cli.summaries.consensus import Consensus
from mdtree_cli.summaries.picture import Picture, picture_of

_UNDATED: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
    "png": {},
}
_FONT, _DOTS_PER_INCH, _POINTS_PER_INCH, _WIDTH = "DejaVu Sans", 300, 72, 500
_STYLE = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False}
_COLOURS = {"taxon": "black", "support": "0.25", "note": "black", "warning": "#b00020"}


def figure_format(path: Path) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _UNDATED:
        raise InputError(f"--plot {path}: the name must end in .pdf, .svg or .png")
    return kind


def write_figure(consensus: Consensus, path: Path) -> None:
    kind, taxa = figure_format(path), consensus.taxa
    if len(taxa) > MAX_PLOTTED_TAXA:
        raise InputError(f"--plot: {len(taxa):,} taxa, but it draws {MAX_PLOTTED_TAXA:,}")
    if len(longest := max(taxa, key=len)) > MAX_PLOTTED_NAME:
        raise InputError(f"--plot: {excerpt(longest)} has over {MAX_PLOTTED_NAME} characters")
    fonts, lacking = _fonts_for("".join(taxa))
    if lacking and kind != "svg":
        raise InputError(
            f"--plot: no installed font has {excerpt(''.join(sorted(lacking)))}; "
            "write an .svg file, which leaves fonts to its viewer"
        )
    settings = _STYLE | {"font.family": fonts + ["sans-serif"] * (kind == "svg")}
    with style.context(["default", settings]), warnings.catch_warnings(), replacing(path) as stream:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        _drawn(picture_of(consensus)).savefig(
            stream, format=kind, dpi=_DOTS_PER_INCH, bbox_inches="tight", metadata=_UNDATED[kind]
        )


def _drawn(picture: Picture) -> Figure:
    figure = Figure((_WIDTH / _POINTS_PER_INCH, picture.height / _POINTS_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(picture.height, 0))
    axes.set_axis_off()
    for lines in (
        LineCollection(picture.branches, colors="black", linewidths=0.8, capstyle="projecting"),
        LineCollection(picture.leaders, colors="0.6", linewidths=0.5, linestyles=":"),
    ):
        axes.add_collection(lines, autolim=False).set_clip_on(False)
    for kind, text, x, y, size in picture.labels:
        axes.text(x, y + 0.35 * size, text, size=size, color=_COLOURS[kind], va="baseline")
    return figure


def _fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Ours, and then installed ones for the characters that it lacks. Also any that all lack."""
    installed = font_manager.fontManager.ttflist
    names, lacking = [], set(text)
    for name in [_FONT, *sorted({font.name for font in installed if font.style == "normal"})]:
        if not lacking:
            break
        if not name.startswith("Last Resort"):  # It has only placeholders.
            font = font_manager.get_font(
                font_manager.findfont(font_manager.FontProperties(family=[name]))
            )
            known = {character for character in lacking if font.get_char_index(ord(character))}
            names += [name] * (bool(known) or name == _FONT)
            lacking -= known
    return names, lacking
