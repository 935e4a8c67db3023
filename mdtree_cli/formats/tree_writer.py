"""Write trees as NEXUS or Newick, one a line."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from mdtree_cli.formats.marks import SampleMarks, sample_comment
from mdtree_cli.formats.tree_format import TreeFormat

LENGTH_FORMAT = ".8g"
NEXUS_END = "end;\n"

# Underscores stay bare, as in every other program's files: MrBayes rejects any quoted name.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.]+")
_NUMBER = re.compile(r"[0-9.]+(?:[eE][0-9]+)?")
_KEYWORDS = frozenset({"begin", "end", "endblock", "translate", "tree"})
_CACHED_TOPOLOGIES = 1024


def write_sample(
    stream: TextIO,
    taxa: Sequence[str],
    parents: NDArray[np.integer],
    lengths: NDArray[np.floating],
    marks: SampleMarks,
    format: TreeFormat,
) -> None:
    """Write equally weighted binary trees. `parents` and `lengths` are (trees, 2N-3).

    Lengths that are all NaN are left out.
    """
    n_trees, n_edges = parents.shape
    tips = [tip.replace("{", "{{").replace("}", "}}") for tip in tip_labels(taxa, format)]
    labels = tips + [""] * (n_edges - len(tips))
    slots = [f"{label}:{{{edge}:{LENGTH_FORMAT}}}" for edge, label in enumerate(labels)]
    if np.isnan(lengths[:1]).all():
        slots = labels

    @lru_cache(_CACHED_TOPOLOGIES)
    def template(topology: tuple[int, ...]) -> str:
        return newick(topology, slots)

    comment = sample_comment(marks, n_trees, format)
    trees = (
        template(tuple(topology.tolist())).format(*branches.tolist())
        for topology, branches in zip(parents, lengths, strict=True)
    )
    if format == TreeFormat.NEWICK:
        # Newick has no header. On every line, the marks also survive head, tail and cat.
        stream.writelines(f"{tree}{comment};\n" for tree in trees)
        return
    stream.write(nexus_start(taxa, comment))
    stream.writelines(f"    tree gen.{k} = [&U] {tree};\n" for k, tree in enumerate(trees, 1))
    stream.write(NEXUS_END)


def tip_labels(taxa: Sequence[str], format: TreeFormat) -> list[str]:
    """What stands for each taxon inside a tree."""
    if format == TreeFormat.NEWICK:
        return [_quote(name) for name in taxa]
    return [str(number) for number in range(1, len(taxa) + 1)]


def nexus_start(taxa: Sequence[str], *comments: str) -> str:
    """All that comes before the first tree of a NEXUS file."""
    names = map(_quote, taxa)
    lines = [
        "#NEXUS",
        *comments,
        "begin trees;",
        "    translate",
        ",\n".join(f"        {number} {name}" for number, name in enumerate(names, 1)) + ";",
    ]
    return "\n".join(lines) + "\n"


def newick(parents: Sequence[int], texts: Sequence[str]) -> str:
    """A tree without its semicolon, with `texts[i]` after node i. The root is `len(parents)`."""
    children: list[list[int]] = [[] for _ in range(len(parents) + 1)]
    for node, parent in enumerate(parents):
        children[parent].append(node)
    # Built from right to left, so that each node's text is known before its children are seen.
    pieces = [")"]
    pending = [-1, *children[-1]]  # -1 stands for an opening parenthesis
    while pending:
        node = pending.pop()
        if node < 0:
            pieces[-1] = "("
            pieces.append(",")
        elif children[node]:
            pieces += texts[node], ")"
            pending.append(-1)
            pending += children[node]
        else:
            pieces += texts[node], ","
    return "".join(reversed(pieces[:-1]))


def is_plain_name(name: str) -> bool:
    """Whether a name needs no quotes."""
    is_word = _PLAIN_NAME.fullmatch(name) and not _NUMBER.fullmatch(name)
    return bool(is_word) and name.lower() not in _KEYWORDS


def _quote(name: str) -> str:
    return name if is_plain_name(name) else "'" + name.replace("'", "''") + "'"
