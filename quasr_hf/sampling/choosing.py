"""A round's three stages, from deciding on each one's sampler to the plan that they make."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from quasr_hf.sampling.agent.asking import LanguageModel, ask, without_habit
from quasr_hf.sampling.agent.prompt import Situation, write_prompt
from quasr_hf.sampling.budget import Budget, fill, quotas
from quasr_hf.sampling.checks import check_output
from quasr_hf.sampling.context import Context
from quasr_hf.sampling.decision import Decision, by_rotation, offered
from quasr_hf.sampling.diagnosis import Diagnosis
from quasr_hf.sampling.journal import Journal, Line
from quasr_hf.sampling.material import Material
from quasr_hf.sampling.plan import Plan
from quasr_hf.sampling.reference import can_contrast
from quasr_hf.sampling.registry import DOMAIN, SAMPLE, STAGES, TOKEN, sampler_named
from quasr_hf.sampling.settings import AGENT, NONE, RANDOM, Sampling

logger = logging.getLogger(__name__)

_DOUBTFUL_WEIGHT = 0.1  # of the mean. Such an utterance would use up hours and teach next to nothing
_POOLED = "all"


@dataclass(frozen=True)
class Chooser:
    material: Material
    sampling: Sampling
    budget: Budget
    seed: int
    agent: LanguageModel | None

    @cached_property
    def domains(self) -> Mapping[str, list[str]]:
        pooled = self.sampling.policy in (NONE, RANDOM)
        return {_POOLED: sorted(self.material.train.index)} if pooled else self.material.domains

    @property
    def stages(self) -> Sequence[str]:
        return STAGES if len(self.domains) > 1 else (SAMPLE, TOKEN)

    def inputs(self, round_number: int) -> set[str]:
        material = self.material
        existing = {
            "cur_losses": True,
            "ref_losses": True,
            "contrast_losses": can_contrast(material),
            "reliability": material.reliability is not None,
            "gradients": bool(material.dev),
            **dict.fromkeys(("dev_metrics", "rubric"), bool(material.dev) and round_number > 1),
        }
        return {name for name, exists in existing.items() if exists}

    def inputs_in_use(self) -> set[str]:
        """Those that some round may read. Reference models are trained before the first, and only if needed."""
        used: set[str] = set()
        for stage in self.stages:
            pool, latest = self.sampling.pool(stage), self.inputs(self.budget.rounds)
            if idle := sorted({each.name for each in pool if not each.given(latest)}):
                logger.warning("Never offered, for lack of validation, scores or rounds: %s.", ", ".join(idle))
            if self.sampling.policy == AGENT:
                used.update(*(each.possible_inputs for each in offered(pool, latest)))
                continue
            for number in range(1, self.budget.rounds + 1):
                decision = by_rotation(stage, pool, number, self.inputs(number))
                used |= sampler_named(decision.algorithm, [stage]).fixed(decision.params).possible_inputs
        return used

    def start(self) -> Plan:
        """The state before round 1."""
        sizes, rows = self.sizes, len(self.material.train)
        every_token = np.ones(self.material.train["tokens"].sum(), dtype=bool)
        return Plan(np.empty(0, dtype=np.int64), every_token, sizes / sizes.sum(), np.zeros(rows, dtype=np.int64), {})

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each domain's train hours."""
        return np.array([self.material.hours[self.material.rows_of(ids)].sum() for ids in self.domains.values()])

    def choose(
        self,
        number: int,
        last: Plan,
        diagnosis: Diagnosis,
        references: Mapping[str, Sequence[np.ndarray]],
        journal: Journal,
    ) -> Plan:
        material, names = self.material, list(self.domains)
        targets = {name: material.dev_domains[name] for name in self.sampling.target_domains or material.dev_domains}
        shares, memory = dict(zip(names, last.shares.tolist(), strict=True)), last.memory
        context = Context(material, diagnosis, references, self.domains, targets, shares, memory)
        stages = _Stages(self, number, last, diagnosis, journal)

        if DOMAIN in self.stages:
            found = stages.run(DOMAIN, context, lambda output: {"shares": {n: float(output[n]) for n in names}})
            context = replace(context, shares=found["shares"])
        new_shares = np.array([context.shares[name] for name in names])

        chosen: list[np.ndarray] = []

        def select(rankings: Mapping[str, Sequence[str]]) -> dict[str, Any]:
            chosen.extend(self._filled(rankings, new_shares, last, number))
            hours = pd.Series(material.hours, material.train["domain"]).iloc[np.concatenate(chosen)]
            by_domain = hours.groupby(level=0).sum().reindex(material.domains, fill_value=0.0)
            return {"hours": by_domain.to_dict(), "utterances": len(hours)}

        stages.run(SAMPLE, context, select)
        rows, kept = np.concatenate(chosen), np.ones_like(last.kept)
        selected = {name: sorted(set(material.train.index[own])) for name, own in zip(names, chosen, strict=True)}

        def mask(masks: Mapping[str, Any]) -> dict[str, Any]:
            by_row, own_rows = material.by_row(kept), material.rows_of(list(masks))
            for row, own in zip(own_rows, masks.values(), strict=True):
                by_row[row][:] = own
            return {"masked_fraction": float((~kept).sum() / material.train["tokens"].iloc[own_rows].sum())}

        stages.run(TOKEN, replace(context, selected={name: ids for name, ids in selected.items() if ids}), mask)
        times_selected = last.times_selected + np.bincount(rows, minlength=len(material.train))
        return Plan(self.random(number, "order").permutation(rows), kept, new_shares, times_selected, memory)

    def _filled(
        self, rankings: Mapping[str, Sequence[str]], shares: np.ndarray, last: Plan, number: int
    ) -> list[np.ndarray]:
        hours, steered, rng = self.material.hours, self.sampling.steered, self.random(number, "explore")
        due = self.budget.due(number, float(last.times_selected @ hours))
        # Taking only what was selected least often is going through the data epoch by epoch.
        explore = self.sampling.explore if steered else float(self.sampling.policy == NONE)
        doubtful = (self.material.train["weight"].to_numpy() < _DOUBTFUL_WEIGHT) & steered
        filled = []
        for name, quota in zip(self.domains, quotas(shares, self.sizes, due), strict=True):
            ranking = self.material.rows_of(list(rankings[name]))
            shuffled = rng.permutation(np.sort(ranking))
            least_used = shuffled[np.lexsort((last.times_selected[shuffled], doubtful[shuffled]))]
            ranking = ranking[np.argsort(doubtful[ranking], kind="stable")]
            filled.append(fill(ranking, least_used, hours, quota, explore))
        return filled

    def random(self, round_number: int, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, round_number, *purpose.encode()])


@dataclass(frozen=True)
class _Stages:
    """Runs the stages of one round, and keeps their log."""

    chooser: Chooser
    number: int
    last: Plan
    diagnosis: Diagnosis
    journal: Journal

    def run(self, stage: str, context: Context, apply: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        """The outcome, which `apply` makes of the sampler's output. A decision that is logged already is replayed."""
        line = self.journal.find(self.number, stage) or self._decide(stage)
        started, decision = time.monotonic(), line["decision"]
        sampler = sampler_named(decision["algorithm"], [stage]).fixed(decision["params"])
        context = replace(context, _declared=sampler.possible_inputs)
        output = sampler.run(context, dict(decision["params"]), self.chooser.random(self.number, stage))
        check_output(sampler, output, context)
        outcome = apply(output)
        seconds = line["seconds"] | {"choosing": line["seconds"]["choosing"] + time.monotonic() - started}
        self.journal.write(line | {"outcome": outcome, "seconds": seconds})
        return outcome

    def _decide(self, stage: str) -> Line:
        chooser, started = self.chooser, time.monotonic()
        pool, inputs = chooser.sampling.pool(stage), chooser.inputs(self.number)
        decision, agent_s = by_rotation(stage, pool, self.number, inputs), 0.0
        if chooser.agent and (offer := offered(list({each.name: each for each in pool}.values()), inputs)):
            earlier = [line["decision"]["algorithm"] for line in self.journal.lines if line["stage"] == stage]
            offer = without_habit(offer, earlier)
            prompt = write_prompt(stage, offer, self._situation("rubric" in inputs))
            fallback = by_rotation(stage, chooser.sampling.rotation(stage), self.number, inputs)
            asked = time.monotonic()
            decision = ask(chooser.agent, prompt, offer, fallback)
            agent_s = time.monotonic() - asked
        line = {
            "round": self.number,
            "stage": stage,
            **_logged(decision),
            "outcome": None,
            "seconds": {"choosing": time.monotonic() - started - agent_s, "agent": agent_s},
        }
        self.journal.write(line)
        return line

    def _situation(self, evaluated: bool) -> Situation:
        material = self.chooser.material
        return Situation(
            self.number,
            self.chooser.budget,
            float(self.last.times_selected @ material.hours),
            dict(zip(self.chooser.domains, self.chooser.sizes.tolist(), strict=True)),
            self.journal.lines,
            self.diagnosis.rubric if evaluated else {},
            by_language=self.chooser.sampling.domain == "language",
        )


def _logged(decision: Decision) -> dict[str, Any]:
    record = asdict(decision)
    return {"decision": {key: record.pop(key) for key in ("rationale", "algorithm", "params")}, **record}
