"""Finding the branch that leads to an outgroup."""

from collections.abc import Sequence

from mdtree_cli.errors import InputError
from mdtree_cli.formats.source import excerpt
from mdtree_cli.formats.taxa import TaxonIndex, list_names
from mdtree_cli.summaries.splits import SplitTable, split_from_side


def outgroup_edge(
    outgroup: Sequence[str], taxa: Sequence[str], splits: Sequence[int], table: SplitTable
) -> int:
    """Its place among a tree's `splits`. Each item is a name, or names joined by commas."""
    index = TaxonIndex(taxa)
    names = []
    for item in [outgroup] if isinstance(outgroup, str) else outgroup:
        is_one_name = index.find(item) is not None
        names += [item] if is_one_name else [name.strip() for name in item.split(",")]
    side = 0
    for name in names:
        taxon = index.find(name)
        if taxon is None:
            raise InputError(
                f"--outgroup: {excerpt(name)} is not among the taxa ({list_names(taxa)})"
            )
        side |= 1 << taxon
    split = split_from_side(side, len(taxa))
    if not split:
        raise InputError("--outgroup: it holds every taxon, which leaves no ingroup")
    if split not in splits:
        (row,) = table.rows_of([split])
        raise InputError(
            f"--outgroup: {list_names(names)} are not a clade of the summary tree "
            f"(support {0 if row is None else table.support[row]:.2f}); root on one of them"
        )
    return splits.index(split)
