"""The model's sizes and switches. `models/default.yaml` gives their values and meanings."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Width = Annotated[int, Field(ge=2, le=1024, multiple_of=2)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelSettings(Settings):
    embeddings: bool
    embedding_width: Width
    ordering: Literal["network", "farthest", "input"]
    ordering_width: Width
    attention: bool
    attention_heads: Count
    schedule: Literal["cosine", "linear", "sequential"]
    steps: Count
    builder_width: Width
    parsimony: bool
    biases: bool
    dual_pass: bool
    dgcnn: bool
    branch_width: Width

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.builder_width % self.attention_heads:
            raise ValueError("attention_heads must divide builder_width")
        return self


class JoiningSettings(Settings):
    """`models/phylogfn.yaml` gives the values and their meanings."""

    width: Width
    layers: Annotated[int, Field(ge=1, le=64)]
    attention_heads: Count
    patterns: Count
    lengths: Literal["mixture", "bins"]
    components: Annotated[int, Field(ge=1, le=1024)]
    bins: Annotated[int, Field(ge=2, le=4096)]
    bin_width: Annotated[float, Field(gt=0, le=10)]

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.attention_heads:
            raise ValueError("attention_heads must divide width")
        return self
