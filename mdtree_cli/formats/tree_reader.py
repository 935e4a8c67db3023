"""Read a file of trees: NEXUS, Newick or a RevBayes trace, whichever its content is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mdtree_cli.errors import InputError
from mdtree_cli.formats.marks import MARKS, Mark, Origin, parse_comment
from mdtree_cli.formats.newick import TreeError, is_cut_off, parse_trees, tip_labels
from mdtree_cli.formats.source import blaming, decode, read_bytes, source_name
from mdtree_cli.formats.taxa import TaxonIndex, check_taxa
from mdtree_cli.formats.tree_entries import Entry, tree_entries
from mdtree_cli.trees.tree import Tree

# Large enough to spread numpy's cost a call, small enough to stay in the processor's cache.
_BATCH_CHARACTERS = 2**18
_MIN_TAXA = 3


@dataclass(frozen=True)
class TreeFile:
    """The trees of one file, all on the same taxa.

    Attributes:
        names: Each tree's name or, if it has none, its number from 1.
        weights: Each tree's `[&W]` weight, if the file gives any.
        generations: Each tree's generation, if the file is a recognised MCMC chain.
        origins: For each tree, what mdtree recorded if it wrote that tree.
        notes: What the user should be told about how the file was read.
    """

    taxa: tuple[str, ...]
    names: tuple[str, ...]
    trees: Sequence[Tree]
    weights: tuple[float, ...] | None
    generations: tuple[int, ...] | None
    origins: tuple[Origin | None, ...]
    notes: tuple[str, ...]

    @property
    def is_chain(self) -> bool:
        return self.generations is not None

    @property
    def marks(self) -> tuple[Mark, ...]:
        """The warnings that any of the trees carry."""
        found = {origin.mark for origin in self.origins if origin}
        return tuple(mark for mark in MARKS if mark in found)


def read_trees(
    path: Path,
    taxa: Sequence[str] | None = None,
    *,
    taxa_source: str = "the alignment",
    may_be_growing: bool = False,
) -> TreeFile:
    """Read a file, gzipped or not, or standard input for `-`. Bad input raises InputError.

    Args:
        taxa: The taxa that every tree must hold, in the order that numbers their tips.
            By default, those of the first tree.
        taxa_source: Where `taxa` come from, for messages.
        may_be_growing: Leave out a last tree that is cut off, with a note, and do not refuse it.
    """
    data = read_bytes(path)
    with blaming(source_name(path)):
        entries = tree_entries(decode(data))
        del data
        return _read(entries, taxa, taxa_source, may_be_growing)


def _read(
    entries: Iterable[Entry], taxa: Sequence[str] | None, taxa_source: str, may_be_growing: bool
) -> TreeFile:
    index = None if taxa is None else TaxonIndex(taxa)
    trees: list[Tree] = []
    seen: list[Entry] = []
    notes = []
    for batch in _batches(entries):
        if not batch[-1].finished and is_cut_off(batch[-1].newick):
            batch.pop()
            n_whole = len(trees) + len(batch)
            if not may_be_growing or not n_whole:
                raise InputError(f"tree {n_whole + 1} is cut off")
            notes.append(f"tree {n_whole + 1} is cut off and was left out")
            if not batch:
                break
        try:
            if index is None:
                index, taxa_source = TaxonIndex(_taxa_of(batch[0])), "tree 1"
            if len(index.taxa) < _MIN_TAXA:
                raise InputError(f"a tree needs at least {_MIN_TAXA} taxa")
            texts = [entry.newick for entry in batch]
            trees += parse_trees(texts, index, batch[0].labels.name_of, taxa_source)
        except TreeError as error:
            raise InputError(f"tree {len(trees) + error.position + 1}: {error}") from None
        seen += (entry._replace(newick="") for entry in batch)
    if index is None or not trees:
        raise InputError("holds no trees")

    origin_of = cache(parse_comment)
    origins = tuple(origin_of(e.our_comment) if e.our_comment else None for e in seen)
    is_weighted = any(entry.weight is not None for entry in seen)
    generations = tuple(entry.generation for entry in seen if entry.generation is not None)
    is_chain = len(generations) == len(seen) and not is_weighted and not any(origins)
    return TreeFile(
        taxa=index.taxa,
        names=tuple(entry.name or str(number) for number, entry in enumerate(seen, 1)),
        trees=trees,
        weights=tuple(1.0 if e.weight is None else e.weight for e in seen) if is_weighted else None,
        generations=generations if is_chain else None,
        origins=origins,
        notes=tuple(notes),
    )


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Runs of trees that label their tips in the same way."""
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        if batch and (size > _BATCH_CHARACTERS or entry.labels is not batch[0].labels):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += len(entry.newick)
    if batch:
        yield batch


def _taxa_of(entry: Entry) -> list[str]:
    """A tree's taxa, in the order that the file declares them, or else as they come."""
    names = [entry.labels.name_of(label) for label in tip_labels(entry.newick)]
    with blaming("tree 1"):
        check_taxa(names)
    declared = entry.labels.declared
    if not declared.taxa:
        return names
    order = {name: declared.find(name) for name in names}
    unknown = [name for name, number in order.items() if number is None]
    if unknown:
        raise InputError(f"tree 1: {unknown[0]} is not among the taxa that the file lists")
    return sorted(names, key=lambda name: order[name] or 0)
