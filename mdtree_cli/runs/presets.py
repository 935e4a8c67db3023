"""Presets: the sizes and switches of the model and its training."""

from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import ValidationError, model_validator

from mdtree_cli.errors import InputError
from mdtree_cli.formats.source import blaming, decode, read_bytes
from mdtree_cli.inference.settings import (
    BalanceSettings,
    DensitySettings,
    TrainingSettings,
    VariationalSettings,
)
from mdtree_cli.networks.settings import JoiningSettings, ModelSettings, Settings

DEFAULT_PRESET = "default"
_PACKAGE = Path(__file__).resolve().parents[1]
# An installed package holds its presets. In a checkout they lie beside it.
_FOLDER = _PACKAGE / "_presets" if (_PACKAGE / "_presets").is_dir() else _PACKAGE.parent / "models"
_MOST_BYTES = 2**16


class Preset(Settings):
    model: ModelSettings
    training: TrainingSettings
    density: DensitySettings
    variational: VariationalSettings | None = None
    """If given, the model has the published branch head and is trained as published."""
    joining: JoiningSettings | None = None
    balance: BalanceSettings | None = None
    """If these two are given, PhyloGFN takes the model's place."""

    @model_validator(mode="after")
    def _has_one_method(self) -> Self:
        if bool(self.joining) != bool(self.balance) or (self.variational and self.balance):
            raise ValueError("give the section 'variational', or 'joining' with 'balance'")
        return self


def built_in_presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.yaml"))}


def load_preset(name: str | Path) -> Preset:
    """A built-in preset by name, or a YAML file of changes to the one that it `extends`."""
    built_in = built_in_presets()
    path = built_in.get(str(name), Path(name))
    if not path.suffix and not path.exists():
        raise InputError(
            f"--preset {str(name)!r}: use a YAML file or one of: {', '.join(built_in)}"
        )
    try:
        return Preset.model_validate(_sections(path, built_in))
    except ValidationError as error:
        raise InputError(f"{path}: {first_complaint(error)}") from None


def _sections(path: Path, built_in: dict[str, Path]) -> dict[str, Any]:
    changes = _read(path)
    if path == built_in[DEFAULT_PRESET]:
        return changes
    base = str(changes.pop("extends", DEFAULT_PRESET))
    if base not in built_in:
        raise InputError(f"{path}: extends: use one of {', '.join(built_in)}")
    sections = _sections(built_in[base], built_in)
    for section, values in changes.items():
        if isinstance(values, dict | None) and section in sections:
            sections[section] |= values or {}
        else:
            sections[section] = values
    return sections


def first_complaint(error: ValidationError) -> str:
    complaint = error.errors()[0]
    cause = "unknown key" if complaint["type"] == "extra_forbidden" else complaint["msg"]
    return ": ".join(filter(None, (".".join(map(str, complaint["loc"])), cause)))


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a repeated key, of which PyYAML would silently keep the last."""
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.YAMLError(
                f"a key is repeated in the block at line {node.start_mark.line + 1}"
            )
        return mapping


def _read(path: Path) -> dict[str, Any]:
    data = read_bytes(path)
    with blaming(str(path)):
        if len(data) > _MOST_BYTES:
            raise InputError("is too large to be a preset")
        try:
            contents = yaml.load(decode(data), _Loader)
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise InputError(f"is not valid YAML: {' '.join(str(error).split())}") from None
        if not isinstance(contents, dict):
            raise InputError("a preset must have a 'model:' or a 'training:' section")
    return contents
