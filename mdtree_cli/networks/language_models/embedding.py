"""An alignment's taxa as a language model sees them."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec

import numpy as np

from mdtree_cli.arrays import Floats
from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment, DataType
from mdtree_cli.formats.sequences import ungapped_sequences
from mdtree_cli.formats.source import blaming
from mdtree_cli.formats.taxa import list_names
from mdtree_cli.networks.language_models.catalogue import find_source, how_to_get
from mdtree_cli.networks.language_models.quiet import explaining, quietly

_WORDS = {DataType.DNA: "DNA", DataType.PROTEIN: "protein", DataType.STANDARD: "morphology"}


def embed_sequences(
    alignment: Alignment,
    embedder: str,
    trust_remote_code: bool,
    threads: int,
    say: Callable[[str], None],
) -> Floats:
    """(taxa, width), from the sites of the type that the model reads."""
    source = find_source(embedder)
    # Before any download, as far as that is possible.
    _choose_type(alignment, [source.reads] if source.reads else [DataType.DNA, DataType.PROTEIN])
    if find_spec("transformers") is None:
        raise InputError(
            "language models need transformers: pip install 'transformers>=5.27', "
            "or install mdtree with its extra 'lm'"
        )

    import torch

    from mdtree_cli.networks.language_models.loading import load_model
    from mdtree_cli.networks.language_models.pooling import mean_state, readable_types

    with quietly(), explaining("cannot be loaded", how_to_get(source)):
        model = load_model(source, trust_remote_code)
        kind = _choose_type(alignment, [source.reads] if source.reads else readable_types(model))
    sequences = ungapped_sequences(alignment, kind)
    if not any(sequences):
        raise InputError(f"every {_WORDS[kind]} cell is a gap or missing")

    vectors: dict[str, Floats] = {}
    threads_before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for taxon, sequence in zip(alignment.taxa, sequences, strict=True):
            if sequence and sequence not in vectors:
                with quietly(), blaming(taxon), explaining("the model failed", "Try another"):
                    vectors[sequence] = mean_state(model, sequence)
    finally:
        torch.set_num_threads(threads_before)

    say(f"embedded with {'@'.join(filter(None, (source.location, model.source.revision)))}")
    if len(alignment.data_types) > 1:
        say(f"only the {_WORDS[kind]} sites were embedded")
    if empty := [taxon for taxon, text in zip(alignment.taxa, sequences, strict=True) if not text]:
        # The middle claims no kinship, as with a missing cell in the one-hot embedder.
        vectors[""] = np.mean([vectors[text] for text in sequences if text], axis=0)
        say(f"no {_WORDS[kind]} for {list_names(empty)}, given the mean of the other vectors")
    return np.array([vectors[sequence] for sequence in sequences])


def _choose_type(alignment: Alignment, readable: Sequence[DataType]) -> DataType:
    present = [kind for kind in DataType if kind in alignment.data_types]
    for kind in readable:
        if kind in present:
            return kind
    reads = " or ".join(_WORDS[kind] for kind in readable) or "neither DNA nor protein"
    data = " and ".join(_WORDS[kind] for kind in present)
    raise InputError(f"the model reads {reads}, but the data are {data}; onehot reads any data")
