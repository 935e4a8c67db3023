"""Newick text to array trees, many at a time.

Newick lists nodes in postorder: each `,`, `)` or `;` ends exactly one. A batch of trees is
therefore split once, and its structure follows from the punctuation by array operations, with
no recursion and no Python loop over nodes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple
from urllib.parse import quote
from urllib.parse import unquote as unescape

import numpy as np
from numpy.typing import NDArray

from mdtree_cli.errors import InputError
from mdtree_cli.formats.limits import MAX_TREE_DEPTH
from mdtree_cli.formats.nexus import QUOTED, unquote
from mdtree_cli.formats.source import excerpt
from mdtree_cli.formats.taxa import TaxonIndex, check_name, list_names
from mdtree_cli.trees.tree import Root, Tree

_PUNCTUATION = "(),:;"
_OPEN, _CLOSE, _COMMA, _COLON, _END = _PUNCTUATION.encode()
_IS_PUNCTUATION = bytes(byte in _PUNCTUATION.encode() for byte in range(256))
_WIDEST_PACKED = 255
_QUOTED = re.compile(QUOTED)
_ESCAPED = "\0"  # starts a label that was quoted; no text holds it
_DECIMAL_COMMA = re.compile(r":\s*+[0-9]++,[0-9]++(?:[eE][-+]?[0-9]++)?\s*+[,)]")

Indices = NDArray[np.intp]


class TreeError(InputError):
    """A fault in the tree at `position` in a batch."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(cause)
        self.position = position


class _Nodes(NamedTuple):
    """The nodes of a batch, in postorder. A root's parent is -1."""

    tree: Indices
    parent: Indices
    length: NDArray[np.float64]
    is_tip: NDArray[np.bool_]
    tip_labels: list[bytes]


class _Fields:
    """A text's punctuation marks, and what stands before each."""

    def __init__(self, text: str) -> None:
        self._data = text.encode(errors="surrogateescape") + bytes(_WIDEST_PACKED)
        self._stops = np.flatnonzero(np.frombuffer(self._data.translate(_IS_PUNCTUATION), bool))
        self.widths = np.diff(self._stops, prepend=-1) - 1
        self.marks = np.frombuffer(self._data, np.uint8)[self._stops]

    def before(self, marks: Indices) -> NDArray[np.generic]:
        """An array of bytes. Making a Python object of each would take most of a file's time."""
        stops, widths = self._stops[marks], self.widths[marks]
        starts, widest = stops - widths, int(widths.max(initial=1))
        if widest > _WIDEST_PACKED:
            return np.array([self._data[a:b] for a, b in zip(starts, stops, strict=True)], object)
        windows = np.ndarray(len(self._data) - widest, f"S{widest}", self._data, strides=1)[starts]
        masks = np.tri(widest + 1, widest, -1, np.uint8).take(widths, axis=0)
        windows.view(np.uint8)[:] *= masks.ravel()
        return np.asarray(windows)

    def excerpt(self, mark: int) -> str:
        return excerpt(_plain_label(self.before(np.array([mark]))[0]))


def is_cut_off(text: str) -> bool:
    """Whether a tree with no semicolon after it also lacks a parenthesis."""
    text = _hide_quoted(text)
    return not 0 < text.count("(") <= text.count(")")


def tip_labels(text: str) -> list[str]:
    """The labels on one tree's tips, unquoted, from left to right."""
    return [_plain_label(label) for label in _nodes([text]).tip_labels]


def parse_trees(
    texts: Sequence[str], index: TaxonIndex, name_of: Callable[[str], str], reference: str
) -> list[Tree]:
    """Parse trees that have no comments or semicolons, and that must hold the taxa of `index`.

    `name_of` translates a tip's label, and `reference` says where the taxa come from.
    """
    nodes = _nodes(texts)
    n_taxa = len(index.taxa)

    def taxon_of(label: bytes) -> int:
        taxon = index.find(name_of(_plain_label(label)))
        return -1 if taxon is None else taxon

    numbers: dict[bytes, int] = defaultdict(count().__next__)
    found = np.fromiter(map(numbers.__getitem__, nodes.tip_labels), np.intp, len(nodes.tip_labels))
    taxon = np.array(list(map(taxon_of, numbers)))[found]
    tree = nodes.tree[nodes.is_tip]
    is_wrong = np.bincount(tree, minlength=len(texts)) != n_taxa
    is_wrong[tree[taxon < 0]] = True
    if not is_wrong.any():
        is_wrong = (np.sort(taxon.reshape(-1, n_taxa)) != np.arange(n_taxa)).any(axis=1)
    if is_wrong.any():
        position = int(is_wrong.argmax())
        names = [name_of(label) for label in tip_labels(texts[position])]
        raise TreeError(position, _mismatch(names, index, reference))
    return _renumber(nodes, *_unroot(nodes), taxon, n_taxa)


def _hide_quoted(text: str) -> str:
    """Escape quoted labels, so that all the punctuation left is the tree's own."""
    if "'" not in text and '"' not in text:
        return text
    return _QUOTED.sub(lambda match: _escape(match[0]), text)


def _escape(label: str) -> str:
    return _ESCAPED + quote(label, errors="surrogateescape")


def _plain_label(field: bytes) -> str:
    label = field.decode(errors="surrogateescape").strip()
    if _ESCAPED not in label:
        return label
    return unquote(unescape(label.replace(_ESCAPED, ""), errors="surrogateescape"))


def _nodes(texts: Sequence[str]) -> _Nodes:
    text = ";".join(map(_hide_quoted, texts)) + ";"
    if match := _DECIMAL_COMMA.search(text, 0, text.index(";")):
        raise TreeError(0, f"{excerpt(match[0][1:-1])} looks like a decimal comma; use a point")
    fields = _Fields(text)
    marks, previous = fields.marks, np.roll(fields.marks, 1)
    tree = np.arange(len(texts)).repeat(np.diff(np.flatnonzero(marks == _END), prepend=-1))
    depth = ((marks == _OPEN).astype(np.intp) - (marks == _CLOSE)).cumsum()  # after each mark
    _check_grammar(fields, previous, depth, tree)

    ends = np.flatnonzero((marks != _OPEN) & (marks != _COLON))
    has_length = previous[ends] == _COLON
    label_at = ends - has_length
    is_tip = previous[label_at] != _CLOSE
    length = np.full(len(ends), np.nan)
    length[has_length] = _lengths(fields, ends[has_length], tree)
    is_last_child = marks[ends] == _CLOSE
    parent = _parents(depth[ends] + is_last_child, is_last_child)
    return _Nodes(tree[ends], parent, length, is_tip, fields.before(label_at[is_tip]).tolist())


def _check_grammar(
    fields: _Fields, previous: NDArray[np.uint8], depth: Indices, tree: Indices
) -> None:
    marks, opens = fields.marks, fields.marks == _OPEN
    stray_text = opens & (fields.widths > 0)
    suspects = fields.before(np.flatnonzero(stray_text)).tolist()
    stray_text[stray_text] = [bool(_plain_label(field)) for field in suspects]
    after_node = (previous == _CLOSE) | (previous == _COLON)
    faults = (
        ((previous == _END) & ~opens, "expected '(' but found {}"),
        (opens & after_node, "a ',' or ';' is missing before a '('"),
        (stray_text, "{} comes before a '('; quote any name that holds parentheses"),
        ((marks == _COLON) & (previous == _COLON), "a branch has a second ':', after {}"),
        ((depth < 0) | ((depth == 0) & (marks == _COMMA)), "a '(' is missing"),
        ((depth > 0) & (marks == _END), "a ')' is missing"),
        (depth > MAX_TREE_DEPTH, f"it nests deeper than the limit of {MAX_TREE_DEPTH:,}"),
    )
    found = [(int(where.argmax()), cause) for where, cause in faults if where.any()]
    if found:
        at, cause = min(found, key=lambda fault: fault[0])
        raise TreeError(int(tree[at]), cause.format(fields.excerpt(at)))


def _lengths(fields: _Fields, marks: Indices, tree: Indices) -> NDArray[np.float64]:
    texts = fields.before(marks)
    try:
        with np.errstate(all="ignore"):
            lengths = texts.astype(np.float64)
    except ValueError:
        lengths = np.array([_length_or_infinity(_plain_label(text)) for text in texts.tolist()])
    if np.isinf(lengths).any():
        at = int(marks[np.isinf(lengths).argmax()])
        raise TreeError(int(tree[at]), f"{fields.excerpt(at)} is not a branch length")
    return lengths


def _length_or_infinity(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.inf


def _parents(depth: Indices, is_last_child: NDArray[np.bool_]) -> Indices:
    """Siblings are consecutive among the nodes of one depth, and their parent follows the last."""
    # The depth limit fits 16 bits, for which numpy's stable sort is a linear radix sort.
    order = np.argsort(depth.astype(np.uint16), kind="stable")
    order = order[np.count_nonzero(depth == 0) :]
    is_last = is_last_child[order]
    family: Indices = np.cumsum(is_last) - is_last
    parent = np.full(len(depth), -1)
    parent[order] = order[is_last][family] + 1
    return parent


def _unroot(nodes: _Nodes) -> tuple[NDArray[np.bool_], dict[int, float]]:
    """Join the branches at each node that has only two, in place.

    Returns the nodes that remain, and those below a removed root with their share of the branch.
    """
    parent, length = nodes.parent, nodes.length
    n_children = np.bincount(parent[parent >= 0], minlength=len(parent))
    remains = n_children != 1
    child = -1
    for node in np.flatnonzero(~remains).tolist():
        # An only child comes just before its parent, unless it was itself passed over.
        if remains[node - 1]:
            child = node - 1
        parent[child] = parent[node]
        length[child] += length[node]
    is_redundant_root = (parent < 0) & (n_children == 2)
    pairs = np.flatnonzero(remains & (parent >= 0) & is_redundant_root[parent]).reshape(-1, 2)
    # The new root must stay the last internal node.
    root, other = np.where(nodes.is_tip[pairs[:, 1:]], pairs, pairs[:, ::-1]).T
    below, joined = length[other], length[other] + length[root]
    shares = np.divide(below, joined, out=np.full(len(other), 0.5), where=joined > 0)
    length[other] = joined
    parent[other], parent[root] = root, -1
    return remains & ~is_redundant_root, dict(zip(other.tolist(), shares.tolist(), strict=True))


def _renumber(
    nodes: _Nodes, remains: NDArray[np.bool_], shares: dict[int, float], taxon: Indices, n_taxa: int
) -> list[Tree]:
    is_inner = remains & ~nodes.is_tip
    n_inner = np.bincount(nodes.tree[is_inner])
    number = n_taxa + np.cumsum(is_inner) - 1 - (np.cumsum(n_inner) - n_inner)[nodes.tree]
    number[nodes.is_tip] = taxon
    n_edges = n_taxa + n_inner - 1
    stops = np.cumsum(n_edges)
    starts = stops - n_edges
    edges = np.flatnonzero(remains & (nodes.parent >= 0))
    slots = starts[nodes.tree[edges]] + number[edges]
    parents, lengths = np.empty(len(edges), np.int32), np.empty(len(edges))
    parents[slots], lengths[slots] = number[nodes.parent[edges]], nodes.length[edges]
    spans = map(slice, starts.tolist(), stops.tolist())
    roots = {nodes.tree[node]: Root(int(number[node]), share) for node, share in shares.items()}
    return [Tree(parents[span], lengths[span], roots.get(k)) for k, span in enumerate(spans)]


def _mismatch(names: Sequence[str], index: TaxonIndex, reference: str) -> str:
    try:
        for name in names:
            check_name(name)
    except InputError as error:
        return str(error)
    counts = Counter(index.find(name) for name in names)
    for taxon, times in counts.items():
        if taxon is not None and times > 1:
            return f"{index.taxa[taxon]} occurs twice"
    unknown = [name for name in names if index.find(name) is None]
    absent = [name for taxon, name in enumerate(index.taxa) if taxon not in counts]
    sides = ((unknown, reference), (absent, "this tree"))
    return "; ".join(f"{list_names(side)} not in {where}" for side, where in sides if side)
