"""What a method does to the train rows: their weights, their order and the loss."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from quasr_hf import weighting
from quasr_hf.corpus.utterance import short_hash
from quasr_hf.dataset.weights import ID, reliability_table, weight_table
from quasr_hf.errors import QuasrError
from quasr_hf.scores.scorers import PRESET_SCORERS
from quasr_hf.training.callback import learnability_by_id
from quasr_hf.training.given_weights import read_given_weights
from quasr_hf.training.methods import CARTOGRAPHY, CURRICULUM, FILTERS, FOCAL, GIVEN, SHUFFLED, SUPERLOSS, Method
from quasr_hf.training.orders import Curriculum, Only, Schedule
from quasr_hf.training.trainer import require_weights_to_matter

_CARTOGRAPHY_KEEPS = 0.33


@dataclass(frozen=True)
class Treatment:
    table: pd.DataFrame  # as in weights.csv. A row that a filter drops has weight 0
    weighted: bool = False  # whether the loss uses those weights
    options: dict[str, Any] = field(default_factory=dict)  # of the trainer


def check_method(method: Method, rows: pd.DataFrame, args: Any, paper_scorers_only: bool = False) -> None:
    """All that would otherwise stop the run after its baseline."""
    soft_map = method.variant == CARTOGRAPHY and method.parameters.cartography_mode == "soft"
    if soft_map or method.variant in (SUPERLOSS, GIVEN) or (method.scored_by and method.variant not in FILTERS):
        require_weights_to_matter(args)
    if method.scored_by:
        _check_scores(method, method.scored_by, rows, paper_scorers_only)
    schedule = Schedule.of(args, len(rows))
    epochs = 2 if method.variant == CARTOGRAPHY else 1
    if method.needs_baseline and (schedule.steps < epochs * schedule.steps_per_epoch or args.dataloader_drop_last):
        raise QuasrError(
            f"{method.variant} needs the baseline's loss for each of the {len(rows):,} train utterances, so it must "
            f"last {'an epoch' if epochs == 1 else 'two epochs'} and drop none. Raise --max_steps or "
            "--num_train_epochs, and leave out --dataloader_drop_last."
        )


def _check_scores(method: Method, variant: str, rows: pd.DataFrame, paper_scorers_only: bool) -> None:
    try:
        reliability_table(_scores_of(rows), variant)
    except QuasrError as error:
        if variant == method.variant:
            raise
        raise QuasrError(f"{method.variant} starts from the weights of --based_on {variant}. {error}") from error
    components = "A" if variant == weighting.AUTO else weighting.components_of(variant)
    for component, expected in zip("QA", PRESET_SCORERS["paper"], strict=True):
        used = set(rows.get(f"{component.lower()}_scorer", ["an unknown scorer"]))
        if paper_scorers_only and component in components and used != {expected}:
            raise QuasrError(
                f"The paper preset expects {component} from {expected}, and this data has it from "
                f"{', '.join(sorted(map(str, used)))}. Build with --preset paper, or pass --accept-scores."
            )


def describe_method(method: Method, rows: pd.DataFrame) -> dict[str, Any]:
    """The parameters that decide the result. Given weights stand by their content, not their file's path."""
    if method.variant != GIVEN:
        return method.own_parameters
    return {"weights": short_hash(*read_given_weights(Path(method.parameters.weights), rows).tolist())}


def even_weights(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[[ID]].assign(reliability=1.0, learnability=1.0, utility=1.0, weight=1.0)


def treat(method: Method, rows: pd.DataFrame, baseline_losses: pd.DataFrame | None, seed: int) -> Treatment:
    """`rows` are numbered from 0. The baseline's losses are given where the method needs them."""
    variant, parameters = method.variant, method.parameters
    table, languages = even_weights(rows), rows["language"]
    if method.scored_by:
        learnability = None if baseline_losses is None else learnability_by_id(baseline_losses)
        table = weight_table(_scores_of(rows), method.scored_by, learnability, normalisation=parameters.normalisation)

    if variant in FILTERS:
        ranked = _lowest_first(rows, table["utility"])
        return _keeping(table, [own[weighting.count_down(FILTERS[variant] * len(own)) :] for own in ranked])
    if variant == SHUFFLED:
        random = np.random.default_rng([seed, *SHUFFLED.encode()])
        table["weight"] = table["weight"].groupby(languages).transform(lambda own: random.permutation(own.to_numpy()))
    elif variant == GIVEN:
        table["reliability"] = table["utility"] = read_given_weights(Path(parameters.weights), rows)
        table["weight"] = table["utility"].groupby(languages).transform(weighting.sample_weights)
    elif variant == CARTOGRAPHY:
        by_id = _losses_by_id(baseline_losses)
        table["learnability"] = rows[ID].map(by_id.agg(weighting.learnability))
        table["utility"] = rows[ID].map(by_id.agg(weighting.cartography_key, parameters.cartography_region))
        if parameters.cartography_mode == "filter":
            ranked = _lowest_first(rows, -table["utility"])
            return _keeping(table, [own[: weighting.count_up(_CARTOGRAPHY_KEEPS * len(own))] for own in ranked])
        table["weight"] = table["utility"].groupby(languages).transform(weighting.rank_weights)
    elif not method.scored_by:
        return Treatment(table, options=_trainer_options(method, rows, baseline_losses))
    return Treatment(table, weighted=True)


def _trainer_options(method: Method, rows: pd.DataFrame, baseline_losses: pd.DataFrame | None) -> dict[str, Any]:
    parameters = method.parameters
    if method.variant == FOCAL:
        return {"focal_gamma": parameters.focal_gamma}
    if method.variant == SUPERLOSS:
        return {"superloss_lambda": parameters.superloss_lambda}
    if method.variant == CURRICULUM:
        by_length = parameters.curriculum_difficulty == "length"
        difficulty = rows["duration"] if by_length else rows[ID].map(_losses_by_id(baseline_losses).mean())
        ranked = _lowest_first(rows, difficulty)
        return {"order": Curriculum(ranked, parameters.curriculum_start, parameters.curriculum_ramp)}
    return {}


def _scores_of(rows: pd.DataFrame) -> Dataset:
    return Dataset.from_pandas(rows.filter(regex=r"^(id|language|trust|[qta]_(raw|word|ctc))$"), preserve_index=False)


def _losses_by_id(losses: pd.DataFrame | None) -> Any:
    assert losses is not None
    return losses.groupby(ID)["loss"]


def _lowest_first(rows: pd.DataFrame, values: pd.Series) -> list[list[int]]:
    """Each language's row numbers. Ties go by id."""
    ordered = rows[[ID, "language"]].assign(value=values).sort_values(["value", ID])
    return [own.index.tolist() for _, own in ordered.groupby("language")]


def _keeping(table: pd.DataFrame, by_language: list[list[int]]) -> Treatment:
    kept = sorted(number for own in by_language for number in own)
    return Treatment(table.assign(weight=table.index.isin(kept).astype(float)), options={"order": Only(kept)})
