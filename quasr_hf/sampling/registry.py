"""The pool of samplers. Offers, prompts and schemas are all generated from its entries."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from quasr_hf.errors import QuasrError

if TYPE_CHECKING:
    from quasr_hf.sampling.context import Context

DOMAIN, SAMPLE, TOKEN = STAGES = ("domain", "sample", "token")
NEUTRAL = {DOMAIN: "proportional", SAMPLE: "random", TOKEN: "all_tokens"}
INPUTS = ("cur_losses", "ref_losses", "contrast_losses", "gradients", "dev_metrics", "rubric", "reliability")
ENTRY_POINTS = "quasr_hf.samplers"
_LONGEST_DESCRIPTION = 300

Value = str | float | bool
Params = Mapping[str, Any]
type SamplerFunction = Callable[[Context, Params, np.random.Generator], Mapping[str, Any]]


@dataclass(frozen=True)
class Parameter:
    choices: Sequence[Value]  # what an agent picks from, the default first
    limits: tuple[float, float] | None = None  # a user may set any number between these, inclusive
    requires: Mapping[Value, str] = field(default_factory=dict)  # an input that only this choice needs

    def offers(self, value: Any) -> bool:
        return any(value == each and isinstance(value, bool) == isinstance(each, bool) for each in self.choices)

    def allows(self, value: Any) -> bool:
        if not self.limits:
            return self.offers(value)
        whole = all(isinstance(limit, int) for limit in self.limits)
        return type(value) in ((int,) if whole else (int, float)) and self.limits[0] <= value <= self.limits[1]

    @property
    def allowed(self) -> str:
        return "a number from {} to {}".format(*self.limits) if self.limits else " or ".join(map(str, self.choices))


@dataclass(frozen=True)
class Sampler:
    name: str
    stage: str
    description: str
    params: Mapping[str, Parameter]
    requires: Collection[str]
    run: SamplerFunction

    @property
    def defaults(self) -> dict[str, Value]:
        return {name: parameter.choices[0] for name, parameter in self.params.items()}

    @property
    def possible_inputs(self) -> set[str]:
        by_choice = (each.requires.get(choice) for each in self.params.values() for choice in each.choices)
        return {*self.requires, *filter(None, by_choice)}

    def given(self, inputs: Collection[str]) -> Self | None:
        """With only the choices that these inputs allow, or None if it cannot run on them."""
        params = {
            name: replace(
                each, choices=[c for c in each.choices if c not in each.requires or each.requires[c] in inputs]
            )
            for name, each in self.params.items()
        }
        possible = all(name in inputs for name in self.requires) and all(each.choices for each in params.values())
        return replace(self, params=params) if possible else None

    def fixed(self, values: Params) -> Self:
        """With a user's values as the only choices."""
        params = dict(self.params)
        for name, value in values.items():
            if name not in params:
                raise QuasrError(f'{self.name} has no parameter "{name}". It has: {", ".join(params) or "none"}.')
            if not params[name].allows(value):
                raise QuasrError(f"{self.name}.{name} cannot be {value!r}. Give {params[name].allowed}.")
            params[name] = replace(params[name], choices=[value])
        return replace(self, params=params)


_SAMPLERS: dict[str, Sampler] = {}


def register_sampler[Function: SamplerFunction](
    stage: str,
    description: str,
    *,
    params: Mapping[str, Parameter | Sequence[Value]] | None = None,
    requires: Sequence[str] = (),
    name: str | None = None,
) -> Callable[[Function], Function]:
    """Add `function(context, params, rng)` to the pool, under its own name unless another is given.

    A "domain" sampler returns each domain's share; a "sample" sampler each domain's ids, best first; and a "token"
    sampler, for each selected id, which of its text tokens to keep. `params` lists each parameter's choices, the
    default first. `requires` names the inputs that it reads from the context.
    """

    def register(function: Function) -> Function:
        parameters = {key: v if isinstance(v, Parameter) else Parameter(v) for key, v in (params or {}).items()}
        sampler = Sampler(name or function.__name__, stage, description, parameters, requires, function)
        if fault := _fault_in(sampler):
            raise QuasrError(f'The sampler "{sampler.name}" cannot be registered: {fault}.')
        _SAMPLERS[sampler.name] = sampler
        return function

    return register


def _fault_in(sampler: Sampler) -> str | None:
    if sampler.name in _SAMPLERS:
        return "that name is taken. Give another as name="
    if not re.fullmatch(r"\w+", sampler.name):
        return "a name has only letters, digits and underscores. Give one as name="
    if sampler.stage not in STAGES:
        return f'there is no stage "{sampler.stage}". Choose from {", ".join(STAGES)}'
    if not 0 < len(sampler.description) <= _LONGEST_DESCRIPTION:
        return f"describe it in 1 to {_LONGEST_DESCRIPTION} characters"
    for name, parameter in sampler.params.items():
        choices = parameter.choices
        if not isinstance(choices, list | tuple) or not choices or not all(map(_is_plain, choices)):
            return f"give {name} a list of choices, each text, a finite number, True or False"
        if not all(map(parameter.allows, choices)):
            return f"each choice of {name} must be {parameter.allowed}"
    if isinstance(sampler.requires, str):
        return f'write requires=["{sampler.requires}"]'
    if unknown := sorted(sampler.possible_inputs - set(INPUTS)):
        return f'there is no input "{unknown[0]}". Choose from {", ".join(INPUTS)}'
    return None


def _is_plain(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, int | float) and math.isfinite(value))


def registered() -> Mapping[str, Sampler]:
    _load_installed()
    return _SAMPLERS


def sampler_named(name: str, stages: Sequence[str]) -> Sampler:
    known = {key: sampler for key, sampler in registered().items() if sampler.stage in stages}
    if name not in known:
        kind = f"{stages[0]} sampler" if len(stages) == 1 else "sampler"
        raise QuasrError(f'There is no {kind} "{name}". Choose from {", ".join(sorted(known))}.')
    return known[name]


@cache
def _load_installed() -> None:
    """An entry point names a module, which registers its samplers as it is imported."""
    for entry in entry_points(group=ENTRY_POINTS):
        entry.load()
