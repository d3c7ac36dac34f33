"""The methods of a study as the user names them, such as AQ, rotation+auto or focal:focal_gamma=1."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.errors import QuasrError
from quasr_hf.sampling.agent.asking import LanguageModel
from quasr_hf.sampling.run import VARIANTS as VARIANTS_IN_ROUNDS
from quasr_hf.sampling.run import check_sampling, load_agent, run_rounds
from quasr_hf.sampling.settings import AGENT, POLICIES, ROTATION, Sampling
from quasr_hf.training.methods import BASELINE, GIVEN, READERS, VARIANTS, Method, Parameters
from quasr_hf.training.preparation import Preparation
from quasr_hf.training.stages import Stages
from quasr_hf.training.treatment import check_method, describe_method

ALL = "all"
_ALL = [variant for variant in VARIANTS if variant != GIVEN]
_LISTS = ("target_domains", "domain_samplers", "sample_samplers", "token_samplers")
# The policies that read each option. There is no `hours`: every method of a study has the same budget.
_POLICY_READERS: dict[str, Sequence[str]] = {
    **{each.name: POLICIES for each in fields(Sampling) if each.name not in ("policy", "hours")},
    **dict.fromkeys((*_LISTS, "sampler_params"), (ROTATION, AGENT)),
    **dict.fromkeys(("agent_model", "agent_endpoint"), (AGENT,)),
}


@dataclass
class Entry:
    label: str
    method: Method
    sampling: Sampling | None
    _agent: LanguageModel | None = None

    @property
    def needs_baseline(self) -> bool:
        return self.method.needs_baseline

    def check(self, prepared: Preparation, accept_scores: bool) -> None:
        check_method(self.method, prepared.rows[TRAIN], prepared.args, prepared.preset == "paper" and not accept_scores)
        if self.sampling:
            check_sampling(self.sampling, prepared)

    def load_agent(self, prepared: Preparation) -> None:
        """Once, before any training, so that one which cannot be reached stops the study at its start."""
        self._agent = load_agent(self.sampling, prepared) if self.sampling else None

    def describe(self, rows: pd.DataFrame) -> dict[str, Any]:
        """All that decides its result, besides the data and the training settings."""
        rounds = asdict(self.sampling) if self.sampling else {}
        return {"variant": self.method.variant, **describe_method(self.method, rows), **rounds}

    def train(self, stages: Stages, folder: Path) -> None:
        with stages.prepared.claim(folder, self.label, self.describe(stages.prepared.rows[TRAIN])):
            if self.sampling:
                run_rounds(stages, folder, self.sampling, self.method, self._agent)
            else:
                stages.run(folder, self.method)


def read_entries(
    methods: str | Sequence[str], reference: str | None, preset: str, flags: Mapping[str, Any]
) -> tuple[list[Entry], dict[str, Any]]:
    """The entries, with the reference and any baseline that they need, and the flags that are left for training."""
    named = [label.strip() for label in (methods.split(",") if isinstance(methods, str) else methods)]
    labels = [each for label in filter(None, named) for each in (_ALL if label == ALL else [label])]
    if not labels:
        raise QuasrError(f"--methods names no method. Give some, as in baseline,AQ,auto, or {ALL}.")
    entries = {label: _entry(label, preset, flags) for label in (reference or BASELINE, *labels)}
    if BASELINE in entries or any(entry.needs_baseline for entry in entries.values()):
        entries = {BASELINE: _entry(BASELINE, preset, flags), **entries}
    readers = {**READERS, **_POLICY_READERS}
    names = {
        name for entry in entries.values() for name in (entry.method.variant, entry.sampling and entry.sampling.policy)
    }
    for option in flags.keys() & readers.keys():
        if names.isdisjoint(readers[option]):
            raise QuasrError(f"--{option} applies only to {', '.join(readers[option])}. Add one, or leave it out.")
    return list(entries.values()), {name: value for name, value in flags.items() if name not in readers}


def _entry(label: str, preset: str, flags: Mapping[str, Any]) -> Entry:
    name, *settings = re.split(r":(?=[\w.]+=)", label)
    policy, _, variant = name.partition("+")
    policy, variant = (policy, variant or BASELINE) if policy in POLICIES else ("", name)
    if variant not in (VARIANTS_IN_ROUNDS if policy else VARIANTS):
        raise QuasrError(
            f'There is no method "{name}". Choose from {", ".join([*VARIANTS, *POLICIES, ALL])}. The policies '
            f"{', '.join(POLICIES)} may have weights added, as in {ROTATION}+auto: {', '.join(VARIANTS_IN_ROUNDS[1:])}."
        )
    of_method = [option for option, readers in READERS.items() if variant in readers]
    of_policy = [option for option, readers in _POLICY_READERS.items() if policy in readers]
    own = _options(settings)
    for option in own.keys() - {*of_method, *of_policy}:
        raise QuasrError(f'{name} has no option "{option}". It has: {", ".join(of_method + of_policy) or "none"}.')
    chosen = {**flags, **own}
    method = Method(variant, Parameters(**{option: chosen[option] for option in of_method if option in chosen}))
    rounds = {"policy": policy} | {option: chosen[option] for option in of_policy if option in chosen}
    try:
        return Entry(label, method, Sampling.split_from(rounds, preset)[0] if policy else None)
    except TypeError as error:
        raise QuasrError(f"An option of {label} should be a number: {error}.") from error


def _options(settings: Sequence[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, _, text in (setting.partition("=") for setting in settings):
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        sampler, dot, parameter = key.partition(".")
        if dot:
            options.setdefault("sampler_params", {}).setdefault(sampler, {})[parameter] = value
        else:
            options[key] = text.split("/") if key in _LISTS else value
    return options
