"""The ways to train: QuaSR's variants, and the methods that they are compared with."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from quasr_hf.errors import QuasrError
from quasr_hf.weighting import AUTO, COMPONENTS, NORMALISATIONS, REGIONS

BASELINE, GIVEN, SHUFFLED = "baseline", "given", "shuffled"
FOCAL, SUPERLOSS, CURRICULUM, CARTOGRAPHY = "focal", "superloss", "curriculum", "cartography"
FILTERS = {"filter10": 0.1, "filter20": 0.2}  # the share that each drops
QUASR_VARIANTS = (*COMPONENTS, AUTO)
VARIANTS = (BASELINE, *QUASR_VARIANTS, *FILTERS, FOCAL, SUPERLOSS, CURRICULUM, CARTOGRAPHY, SHUFFLED, GIVEN)
DEFAULT_VARIANT = AUTO
_DERIVED = (*FILTERS, SHUFFLED)  # these start from the weights of a QuaSR variant


def check_variant(variant: str) -> None:
    if variant not in VARIANTS:
        raise QuasrError(f'There is no variant "{variant}". Choose from {", ".join(VARIANTS)}.')


def _parameter(default: Any, summary: str, choices: tuple[str, ...] | None = None) -> Any:
    return field(
        default=default, metadata={"help": summary + f" (default: {default})" * bool(default), "choices": choices}
    )


@dataclass(frozen=True)
class Parameters:
    normalisation: str = _parameter("rank", "how raw Q, T and A are put on one scale", tuple(NORMALISATIONS))
    based_on: str = _parameter("AQ", "the weights that the filters and shuffled start from", QUASR_VARIANTS)
    focal_gamma: float = _parameter(2.0, "how far focal loss discounts easy tokens")
    superloss_lambda: float = _parameter(1.0, "how firmly SuperLoss holds its weights near 1")
    curriculum_difficulty: str = _parameter("length", "what makes an utterance hard", ("length", "loss"))
    curriculum_start: float = _parameter(0.2, "the share of utterances open at the first step")
    curriculum_ramp: float = _parameter(0.5, "the share of steps after which all are open")
    cartography_region: str = _parameter("ambiguous", "the utterances to favour", REGIONS)
    cartography_mode: str = _parameter("soft", "weight by rank, or keep the top third", ("soft", "filter"))
    weights: str = _parameter("", "a CSV or TSV of id (or recording) and weight, for the variant given")

    def __post_init__(self) -> None:
        for each in fields(self):
            value, allowed = getattr(self, each.name), each.metadata["choices"]
            if allowed and value not in allowed:
                raise QuasrError(f'--{each.name} is "{value}". Choose from {", ".join(allowed)}.')
        for name, holds, limits in (
            ("focal_gamma", lambda value: 0 <= value < math.inf, "0 or more"),
            ("superloss_lambda", lambda value: 0 < value < math.inf, "above 0"),
            ("curriculum_start", lambda value: 0 < value <= 1, "above 0, and 1 at most"),
            ("curriculum_ramp", lambda value: 0 < value <= 1, "above 0, and 1 at most"),
        ):
            if not isinstance(value := getattr(self, name), int | float) or not holds(value):
                raise QuasrError(f"--{name} is {value!r}. It must be a number, {limits}.")


# The variants that read each parameter.
READERS = {
    "normalisation": (*COMPONENTS, *_DERIVED),
    "based_on": _DERIVED,
    "focal_gamma": (FOCAL,),
    "superloss_lambda": (SUPERLOSS,),
    **dict.fromkeys(("curriculum_difficulty", "curriculum_start", "curriculum_ramp"), (CURRICULUM,)),
    **dict.fromkeys(("cartography_region", "cartography_mode"), (CARTOGRAPHY,)),
    "weights": (GIVEN,),
}


@dataclass(frozen=True)
class Method:
    variant: str
    parameters: Parameters = Parameters()

    def __post_init__(self) -> None:
        check_variant(self.variant)
        if self.variant == GIVEN and not self.parameters.weights:
            raise QuasrError(f"The variant {GIVEN} needs --weights FILE, a table of id and weight.")

    @classmethod
    def of(cls, variants: list[str], flags: Mapping[str, Any]) -> tuple[list[Self], dict[str, Any]]:
        """Each variant with the parameters among the flags, and the other flags."""
        chosen = {name: value for name, value in flags.items() if name in READERS}
        methods = [cls(variant, Parameters(**chosen)) for variant in variants]
        for name in chosen:
            if not set(variants) & set(READERS[name]):
                raise QuasrError(
                    f"--{name} applies only to {', '.join(READERS[name])}, so it would do nothing here. Leave it out."
                )
        return methods, {name: value for name, value in flags.items() if name not in READERS}

    @property
    def scored_by(self) -> str | None:
        """The QuaSR variant whose weights this method needs."""
        if self.variant in _DERIVED:
            return self.parameters.based_on
        return self.variant if self.variant in QUASR_VARIANTS else None

    @property
    def needs_baseline(self) -> bool:
        by_loss = self.variant == CURRICULUM and self.parameters.curriculum_difficulty == "loss"
        return by_loss or self.variant == CARTOGRAPHY or self.scored_by in COMPONENTS

    @property
    def own_parameters(self) -> dict[str, Any]:
        return {name: getattr(self.parameters, name) for name, readers in READERS.items() if self.variant in readers}
