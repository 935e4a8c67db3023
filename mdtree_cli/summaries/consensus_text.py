"""A summary tree as annotated NEXUS or plain Newick."""

import math
from collections.abc import Sequence

from mdtree_cli.arrays import Floats
from mdtree_cli.formats.marks import consensus_comments
from mdtree_cli.formats.tree_format import TreeFormat
from mdtree_cli.formats.tree_writer import LENGTH_FORMAT, NEXUS_END, newick, nexus_start, tip_labels
from mdtree_cli.summaries.consensus import Consensus
from mdtree_cli.summaries.method import Method
from mdtree_cli.summaries.splits import LengthSummary
from mdtree_cli.trees.rooting import hung_from_root
from mdtree_cli.trees.tree import Tree

_SUPPORT_FORMAT = ".8g"
_TREE_NAMES = {
    Method.MAJORITY: "con_50_majrule",
    Method.ALL_COMPATIBLE: "con_all_compat",
    Method.MOST_CREDIBLE: "max_credibility",
    None: "mapped_support",
}


def format_consensus(consensus: Consensus, format: TreeFormat) -> str:
    """The whole text of a file. NEXUS is annotated as MrBayes does it, which FigTree shows."""
    tips, tree = tip_labels(consensus.taxa, format), consensus.tree
    comments = consensus_comments(consensus.sample.marks, format)
    if format == TreeFormat.NEWICK:
        return f"{supported_newick(tree, consensus.support, tips)}{''.join(comments)};\n"
    parents, edges, shares = hung_from_root(tree)
    errors = consensus.support_error
    texts = [
        (tips[node] if node < len(tips) else "")
        + _support_comment(consensus.support[edge], None if errors is None else errors[edge])
        + _branch(share * tree.lengths[edge])
        + _length_comment(consensus.lengths[edge], share)
        for node, (edge, share) in enumerate(zip(edges, shares, strict=True))
    ]
    name, rooting = _TREE_NAMES[consensus.method], "[&U]" if tree.root is None else "[&R]"
    start = nexus_start(consensus.taxa, *comments)
    return f"{start}    tree {name} = {rooting} {newick(parents, texts)};\n{NEXUS_END}"


def supported_newick(tree: Tree, support: Floats, tips: Sequence[str]) -> str:
    """With each edge's support as a node label, and no semicolon."""
    parents, edges, shares = hung_from_root(tree)
    texts = [
        (tips[node] if node < len(tips) else f"{support[edge]:{_SUPPORT_FORMAT}}")
        + _branch(share * tree.lengths[edge])
        for node, (edge, share) in enumerate(zip(edges, shares, strict=True))
    ]
    return newick(parents, texts)


def _branch(length: float) -> str:
    return "" if math.isnan(length) else f":{length:{LENGTH_FORMAT}}"


def _support_comment(support: float, error: float | None) -> str:
    error_field = "" if error is None else f",prob_mcse={error:.4g}"
    return f'[&prob={support:{_SUPPORT_FORMAT}}{error_field},prob(percent)="{100 * support:.0f}"]'


def _length_comment(length: LengthSummary, share: float) -> str:
    if math.isnan(length.median):
        return ""
    mean, median, low, high = (f"{share * value:{LENGTH_FORMAT}}" for value in length)
    return f"[&length_mean={mean},length_median={median},length_95%HPD={{{low},{high}}}]"
