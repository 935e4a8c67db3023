"""A sample as the files that MrBayes' sumt and sump, and Tracer, read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.errors import InputError
from mdtree_cli.formats.destination import check_destination, replacing_text
from mdtree_cli.formats.marks import SampleMarks, sample_comment
from mdtree_cli.formats.tables import write_rows, write_table
from mdtree_cli.formats.tree_format import TreeFormat
from mdtree_cli.formats.tree_writer import is_plain_name, write_sample

_SUFFIXES = (".t", ".p", ".mb.nex", ".names.tsv")
_LONGEST_LABEL = 90


def check_prefix(prefix: Path, force: bool) -> list[Path]:
    """The files that a prefix stands for. Without `force`, none may exist."""
    if not re.fullmatch(r"\w[\w.+-]{0,89}", prefix.name, re.ASCII) or prefix.is_dir():
        raise InputError(
            f"--out {prefix}: must end in a file name of letters, digits, '_', '.' and '-', "
            "since MrBayes reads no other"
        )
    paths = [prefix.with_name(prefix.name + suffix) for suffix in _SUFFIXES]
    for path in paths:
        check_destination(path, force)
    return paths


def write_mrbayes_files(
    prefix: Path,
    taxa: Sequence[str],
    parents: Ints,
    lengths: Floats,
    columns: Mapping[str, Floats],
    marks: SampleMarks,
    force: bool,
) -> list[Path]:
    """Returns the files written. The map of names is among them only if some had to change."""
    paths, labels = check_prefix(prefix, force), list(_safe_labels(taxa))
    written = paths if labels != list(taxa) else paths[:-1]
    with ExitStack() as stack:
        trees, parameters, driver, *names = (
            stack.enter_context(replacing_text(path)) for path in written
        )
        write_sample(trees, labels, parents, lengths, marks, TreeFormat.NEXUS)
        parameters.write(sample_comment(marks, len(parents), TreeFormat.NEXUS) + "\n")
        write_table(parameters, "Gen", [str(k + 1) for k in range(len(parents))], columns)
        driver.write(_driver(prefix.name, labels))
        for stream in names:
            write_rows(stream, ("label", "name"), zip(labels, taxa, strict=True))
    return written


def _safe_labels(taxa: Sequence[str]) -> Iterator[str]:
    """MrBayes takes only short unquoted ASCII names, and ignores their case."""

    def is_safe(name: str) -> bool:
        return is_plain_name(name) and len(name) <= _LONGEST_LABEL

    keepers = {name.lower(): name for name in reversed(taxa) if is_safe(name)}
    taken = set(keepers)
    for number, name in enumerate(taxa, 1):
        label = name
        if keepers.get(name.lower()) != name:
            label = re.sub(r"[^A-Za-z0-9_.]+", "_", name)[: _LONGEST_LABEL - 20]
            while label.lower() in taken or not is_safe(label):
                label += f"_{number}"
            taken.add(label.lower())
        yield label


def _driver(stem: str, labels: Sequence[str]) -> str:
    """MrBayes summarises nothing until it has read a matrix."""
    options = f"filename={stem} nruns=1 relburnin=no burnin=0"
    lines = [
        "#NEXUS",
        f"[In this folder, run: mb {stem}{_SUFFIXES[2]}]",
        "begin data;",
        f"dimensions ntax={len(labels)} nchar=1;",
        "format datatype=dna missing=?;",
        "matrix",
        *(f"{label} ?" for label in labels),
        ";",
        "end;",
        "begin mrbayes;",
        "set autoclose=yes nowarnings=yes;",
        f"sump {options};",
        f"sumt {options};",
        "end;",
    ]
    return "\n".join(lines) + "\n"
