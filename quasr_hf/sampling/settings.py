"""What a run in rounds is asked to do, beyond what any run is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from quasr_hf.errors import QuasrError
from quasr_hf.sampling.registry import DOMAIN, NEUTRAL, SAMPLE, STAGES, TOKEN, Sampler, registered, sampler_named

NONE, RANDOM, BALANCED, ROTATION, AGENT = POLICIES = ("none", "random", "balanced", "rotation", "agent")
LOCAL_AGENT = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The four rounds that the paper shows its agent choosing.
_ROTATION = {
    DOMAIN: ("doremi", "exp_reweight", "doge"),
    SAMPLE: ("less", "pe_dstb", "pe_dstb", "less"),
    TOKEN: ("rho1", "toss"),
}
_EQUAL = "equal"
_PAPER_SCHEDULE = {"rounds": 4, "explore": 0.0}
_PAPER_EPOCHS = 2
_STEERED_ONLY = ("target_domains", "domain_samplers", "sample_samplers", "token_samplers", "sampler_params")


@dataclass(frozen=True)
class Sampling:
    policy: str = ROTATION
    rounds: int = 8
    passes: int | None = None  # over each round's selection; by default, so that it is half of the train hours
    hours: float | None = None  # the budget, in place of num_train_epochs
    explore: float = 0.2  # the share of each quota that goes to the utterances selected least often
    domain: str = "language"  # the column whose values share the hours
    target_domains: Sequence[str] = ()  # those that doge helps; by default all with validation data
    # The rotation's lists, or the agent's pool.
    domain_samplers: Sequence[str] = ()
    sample_samplers: Sequence[str] = ()
    token_samplers: Sequence[str] = ()
    sampler_params: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # {"rho1": {"keep_ratio": 0.5}}
    agent_model: str | None = None
    agent_endpoint: str | None = None

    def __post_init__(self) -> None:
        if self.policy not in POLICIES:
            raise QuasrError(f'There is no policy "{self.policy}". Choose from {", ".join(POLICIES)}.')
        if self.rounds < 1 or (self.passes is not None and self.passes < 1):
            raise QuasrError("--rounds and --passes must be 1 or more.")
        if self.hours is not None and not 0 < self.hours < math.inf:
            raise QuasrError(f"--hours must be more than 0, not {self.hours}.")
        if not 0 <= self.explore <= 1:
            raise QuasrError(f"--explore is a share from 0 to 1, not {self.explore}.")
        if (self.agent_model or self.agent_endpoint) and self.policy != AGENT:
            raise QuasrError(f"The policy {self.policy} asks no language model. Add --policy agent.")
        if self.agent_endpoint and not self.agent_model:
            raise QuasrError("Name the endpoint's model with --agent-model.")
        if not self.steered and (given := [name for name in _STEERED_ONLY if getattr(self, name)]):
            flag = given[0].replace("_", "-")
            raise QuasrError(f"The policy {self.policy} has no use for --{flag}. Choose rotation or agent.")
        for name, values in self.sampler_params.items():
            sampler_named(name, STAGES).fixed(values)
        for stage in STAGES:
            self.pool(stage)

    @classmethod
    def split_from(cls, options: Mapping[str, Any], preset: str) -> tuple[Self, dict[str, Any]]:
        """These settings, and the options that are left for training."""
        own = {each.name: options[each.name] for each in fields(cls) if each.name in options}
        flags = {name: value for name, value in options.items() if name not in own}
        if own.get("hours") is not None and "num_train_epochs" in flags:
            raise QuasrError("--hours and --num_train_epochs both set the budget. Give one of them.")
        if preset == "paper":
            own, flags = _PAPER_SCHEDULE | own, {"num_train_epochs": _PAPER_EPOCHS} | flags
        return cls(**own), flags

    @property
    def steered(self) -> bool:
        """False for the controls, which choose without looking at the model."""
        return self.policy in (ROTATION, AGENT)

    def pool(self, stage: str) -> list[Sampler]:
        """The stage's samplers in the policy's order, with any parameters that the user has fixed."""
        return self._samplers(stage, self._default_pool(stage))

    def rotation(self, stage: str) -> list[Sampler]:
        """What an agent's failure falls back on."""
        return self._samplers(stage, _ROTATION[stage])

    def _samplers(self, stage: str, default: Sequence[str]) -> list[Sampler]:
        names = getattr(self, f"{stage}_samplers") or default
        samplers = [sampler_named(name, [stage]) for name in ([names] if isinstance(names, str) else names)]
        return [sampler.fixed(self.sampler_params.get(sampler.name, {})) for sampler in samplers]

    def _default_pool(self, stage: str) -> Sequence[str]:
        if self.policy == AGENT:
            controls = (NEUTRAL[stage], _EQUAL)
            return sorted(name for name, each in registered().items() if each.stage == stage and name not in controls)
        if self.policy == ROTATION:
            return _ROTATION[stage]
        return [_EQUAL if (self.policy, stage) == (BALANCED, DOMAIN) else NEUTRAL[stage]]
