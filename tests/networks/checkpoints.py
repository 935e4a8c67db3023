"""Small random models, saved in the layouts of the published ones."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

N_HEADS, WIDTH, INNER, N_LAYERS, LIMIT = 12, 24, 10, 2, 16


def write_dnabert2(folder, rng):
    """Returns the weights, and the tokenizer with no limit."""
    tokenizer = Tokenizer(models.BPE(unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    specials = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]
    trainer = trainers.BpeTrainer(vocab_size=40, special_tokens=specials, show_progress=False)
    tokenizer.train_from_iterator(["".join(rng.choice(list("ACGT"), 500))], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", special_tokens=[("[CLS]", 1), ("[SEP]", 2)]
    )
    tokenizer.enable_truncation(LIMIT)
    tokenizer.save(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()

    shapes = {
        "bert.embeddings.word_embeddings.weight": (40, WIDTH),
        "bert.embeddings.token_type_embeddings.weight": (2, WIDTH),
        "cls.predictions.decoder.weight": (40, WIDTH),
    }
    with_biases = {"bert.embeddings.LayerNorm": (WIDTH,)}
    for layer in (f"bert.encoder.layer.{number}" for number in range(N_LAYERS)):
        shapes[f"{layer}.mlp.gated_layers.weight"] = (2 * INNER, WIDTH)
        with_biases |= {
            f"{layer}.attention.self.Wqkv": (3 * WIDTH, WIDTH),
            f"{layer}.attention.output.dense": (WIDTH, WIDTH),
            f"{layer}.attention.output.LayerNorm": (WIDTH,),
            f"{layer}.mlp.wo": (WIDTH, INNER),
            f"{layer}.mlp.layernorm": (WIDTH,),
        }
    for name, shape in with_biases.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    weights = {key: rng.normal(0, 0.5, shape).astype(np.float32) for key, shape in shapes.items()}
    torch.save({key: torch.tensor(weights[key]) for key in weights}, folder / "pytorch_model.bin")
    write_json(
        folder / "config.json",
        alibi_starting_size=512,
        auto_map={"AutoModel": "bert_layers.BertModel"},
        hidden_size=WIDTH,
        intermediate_size=INNER,
        layer_norm_eps=1e-12,
        max_position_embeddings=LIMIT,
        num_attention_heads=N_HEADS,
        num_hidden_layers=N_LAYERS,
        type_vocab_size=2,
        vocab_size=40,
    )
    return weights, tokenizer


def write_nucleotide_transformer(folder):
    """Returns the encoder and the vocabulary."""
    from transformers import EsmConfig, EsmForMaskedLM

    words = map("".join, itertools.product("ATCG", repeat=6))
    vocabulary = ["<unk>", "<pad>", "<mask>", "<cls>", *words, *"ATCGN"]
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    write_json(folder / "tokenizer_config.json", tokenizer_class="EsmTokenizer", eos_token=None)
    config = EsmConfig(
        vocab_size=len(vocabulary),
        hidden_size=WIDTH,
        intermediate_size=INNER,
        num_attention_heads=2,
        num_hidden_layers=N_LAYERS,
        max_position_embeddings=LIMIT + 2,
        position_embedding_type="absolute",
        initializer_range=0.5,
        pad_token_id=1,
        mask_token_id=2,
    )
    torch.manual_seed(0)
    model = EsmForMaskedLM(config).eval()
    model.save_pretrained(folder)
    return model.esm, vocabulary


def write_hyenadna(folder, rng):
    """Returns the table of tokens, and the shared parameter."""
    shutil.copy(Path(__file__).parent / "hyena_layout" / "hyena.py", folder)
    classes = {"AutoConfig": "hyena.Config", "AutoModel": "hyena.Model"}
    write_json(
        folder / "config.json",
        model_type="hyenadna",
        auto_map=classes,
        d_model=WIDTH,
        max_seq_len=LIMIT,
    )
    write_json(
        folder / "tokenizer_config.json",
        auto_map={"AutoTokenizer": ["hyena.Tokenizer", None]},
        padding_side="left",
        **{f"{role}_token": f"[{role.upper()}]" for role in ("sep", "pad", "unk")},
    )
    table, shared = (rng.normal(size=shape).astype(np.float32) for shape in ((12, WIDTH), WIDTH))
    weights = {"hyena.backbone.0.weight": table, "hyena.backbone.1.freq": shared}
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return table, shared


def write_json(path, **contents):
    path.write_text(json.dumps(contents))
