"""How training runs. `models/default.yaml` gives the values and their meanings."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mdtree_cli.networks.settings import Count, Settings, Width

Share = Annotated[float, Field(gt=0, lt=1)]
Optional = Annotated[int, Field(ge=0, le=1_000_000)]
_WORK_FOR_ALL_WALKERS = 10_000
_LEAST_WALKERS = 8


class TrainingSettings(Settings):
    replicates: Annotated[int, Field(ge=2, le=64)]
    effort: Count
    walkers: Annotated[int, Field(ge=_LEAST_WALKERS, le=4096)]
    sweeps: Count
    scouts: Count
    builder_steps: Optional
    branch_steps: Optional
    ordering_rounds: Optional
    learning_rate: Share
    patience: Count

    def for_size(self, work: int) -> Self:
        """Fewer walkers for large data, where each costs more and has further to go."""
        share = min(1, max(_LEAST_WALKERS / self.walkers, _WORK_FOR_ALL_WALKERS / work))
        counts = {name: math.ceil(share * getattr(self, name)) for name in ("walkers", "scouts")}
        return self.model_copy(update=counts | {"effort": math.ceil(share**0.5 * self.effort)})

    @model_validator(mode="after")
    def _each_scout_has_a_walker(self) -> Self:
        if self.scouts > self.walkers:
            raise ValueError("scouts must not exceed walkers")
        return self


class DensitySettings(Settings):
    builders: Annotated[int, Field(ge=1, le=256)]
    builder_steps: Count
    recall_steps: Count
    recall_width: Width


class ScheduleSettings(Settings):
    steps: Annotated[int, Field(ge=1, le=10**9)]
    rounds: Annotated[int, Field(ge=1, le=10_000)]
    annealing_steps: Annotated[int, Field(ge=0, le=10**9)]
    first_heat: Annotated[float, Field(gt=0, le=1)]
    learning_rate: Share
    most_learning_rate: Share
    decay: Annotated[float, Field(gt=0, le=1)]
    decay_steps: Annotated[int, Field(ge=1, le=10**9)]
    clip: Annotated[float, Field(gt=0)]


class VariationalSettings(ScheduleSettings):
    """`models/paper.yaml` gives the values and their meanings."""

    samples: Annotated[int, Field(ge=2, le=4096)]
    estimator: Literal["vimco", "rws", "none"]
    surrogate: bool
    ordering_interval: Count

    @model_validator(mode="after")
    def _has_a_loss(self) -> Self:
        if self.estimator == "none" and not self.surrogate:
            raise ValueError("with no estimator, the surrogate must be on")
        return self


class BalanceSettings(ScheduleSettings):
    """`models/phylogfn.yaml` gives the values and their meanings."""

    samples: Annotated[int, Field(ge=2, le=4096)]
    replayed: Annotated[int, Field(ge=0, le=4096)]
    buffer: Count
    epsilon: Annotated[float, Field(ge=0, le=1)]
