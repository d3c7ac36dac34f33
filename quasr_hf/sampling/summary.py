"""What a run in rounds prints."""

from collections.abc import Mapping, Sequence
from typing import Any

from quasr_hf.sampling.journal import Line
from quasr_hf.sampling.registry import SAMPLE, TOKEN
from quasr_hf.sampling.settings import AGENT, ROTATION
from quasr_hf.training.summary import shortened

_DOMAINS_SHOWN = 6


def describe_round(lines: Sequence[Line]) -> str:
    """From the lines of one round, the last of which is its result."""
    *decided, result = lines
    outcomes = {line["stage"]: line["outcome"] for line in decided}
    hours = outcomes[SAMPLE]["hours"]
    errors = result["validation"]["by_domain"] if result["validation"] else {}
    domains = [
        f"{shortened(name)} {60 * hours[name]:.1f} min" + (f", CER {errors[name]['cer']:.1f}" if name in errors else "")
        for name in sorted(sorted(hours, key=lambda name: -hours[name])[:_DOMAINS_SHOWN])
    ]
    return (
        f"Round {result['round']}: {', '.join(line['decision']['algorithm'] for line in decided)}; "
        f"{outcomes[TOKEN]['masked_fraction']:.0%} of tokens masked; "
        + "; ".join(domains + ["..."] * (len(hours) > _DOMAINS_SHOWN))
    )


def describe_effort(totals: Mapping[str, Any]) -> str:
    seconds = totals["seconds"]
    choosing = seconds["choosing"] + seconds["diagnosing"]
    sentences = [
        f"Trained on {totals['hours_heard']:.2f} h in {totals['rounds']} rounds and {totals['steps']:,} steps, "
        f"in {seconds['training']:.0f} s.",
        f"Choosing took {choosing:.0f} s more ({choosing / seconds['training']:.0%} of that), "
        f"{seconds['diagnosing']:.0f} s of it in decoding validation.",
    ]
    if seconds["reference"] >= 1:
        sentences.append(f"The reference models took {seconds['reference']:.0f} s.")
    if totals["fallback_rate"] is not None:
        sentences.append(
            f"The agent took {seconds['agent']:.0f} s, and failed at {totals['fallback_rate']:.0%} of its decisions."
        )
    if totals["policy"] in (ROTATION, AGENT):
        sentences.append("Validation steered the choice of data, so its errors are optimistic.")
    return "\n".join(sentences)
