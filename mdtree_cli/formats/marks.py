"""The comments in which our tree files say what they are.

In NEXUS the comment is a plain one, as Biopython cannot skip one that starts with `&`. In Newick
it follows the New Hampshire extended (NHX) convention, which strict readers know.
"""

import math
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from mdtree_cli.errors import InputError
from mdtree_cli.formats.source import excerpt
from mdtree_cli.formats.tree_format import TreeFormat

Mark = Literal["unconverged", "raw"]
MARKS: tuple[Mark, ...] = get_args(Mark)
MEANINGS: dict[Mark, str] = {
    "unconverged": "the trees come from a run that had not converged",
    "raw": "the trees are uncorrected draws from the model, not the posterior",
}

_COMMENT = re.compile(r"\[(?:&&NHX:)?mdtree=[^\[\]]*+\]")


@dataclass(frozen=True)
class SampleMarks:
    """What a file of sampled trees records about them."""

    effective_size: float
    mark: Mark | None
    seed: int


class Origin(NamedTuple):
    """What one of our comments says of a tree."""

    mark: Mark | None
    sample: SampleMarks | None = None  # None for a consensus tree
    n_written: int = 1  # the trees that the effective size describes


def sample_comment(marks: SampleMarks, n_trees: int, format: TreeFormat) -> str:
    fields = f"trees={n_trees}:effective_size={marks.effective_size:.8g}:seed={marks.seed}"
    return _comment(f"sample:{fields}", marks.mark, format)


def consensus_comments(marks: tuple[Mark, ...], format: TreeFormat) -> list[str]:
    """None or one: a tree takes one comment, and of the two marks the later, raw, is the graver."""
    return [_comment("consensus", mark, format) for mark in marks[-1:]]


def find_comment(text: str) -> str | None:
    match = _COMMENT.search(text, 0, text.rfind("]") + 1)
    return match[0] if match else None


def parse_comment(comment: str) -> Origin:
    fields = dict(re.findall(r"[:\[](\w++)=([^:\]]*+)", comment))
    try:
        mark = MARKS[MARKS.index(fields["mark"])] if "mark" in fields else None
        if fields["mdtree"] != "sample":
            return Origin(mark)
        effective_size, n_written = float(fields["effective_size"]), int(fields["trees"])
        if 1e-9 < effective_size < math.inf and 0 < n_written < 2**63:
            return Origin(mark, SampleMarks(effective_size, mark, int(fields["seed"])), n_written)
    except (KeyError, ValueError):
        pass
    raise InputError(f"the comment {excerpt(comment)} is damaged")


def _comment(fields: str, mark: Mark | None, format: TreeFormat) -> str:
    prefix = "&&NHX:" if format == TreeFormat.NEWICK else ""
    return f"[{prefix}mdtree={fields}{f':mark={mark}' if mark else ''}]"
