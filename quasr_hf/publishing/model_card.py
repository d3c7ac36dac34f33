"""The card of a model: a pushed run, or an export."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from quasr_hf.dataset.card import (
    SYNTHETIC_NOTE,
    describe_access,
    describe_scorers,
    hub_languages,
    plain,
    table,
    yaml_block,
)

UNNAMED_BASE = "base-model"  # stands for a base model that was a local folder
EXPORT_FILE = "export.json"  # beside the card of an export, in place of run.json
_CLOSED_NOTE = "**Do not pass this model on.** It may have memorised recordings that are closed or withdrawn."
_TEXTS_NOTE = "These were measured with models of the train transcripts, which are not shared. Expect more errors."

_CALL = """```python
import quasr_hf

quasr_hf.transcribe({repo_id!r}, "recording.wav", "drafts", format="txt", language={language!r})
```"""


def render_model_card(
    repo_id: str, record: Mapping[str, Any], metrics: Mapping[str, Any], languages: Sequence[str]
) -> str:
    """README.md for a run, from the cleaned content of run.json and metrics.json."""
    use = [
        "With quasr_hf installed, this writes `drafts/recording.txt`. Without `format`, it writes for ELAN.",
        f"The base model is not on the Hub: put a copy in a folder named `{UNNAMED_BASE}`, in the working directory."
        * (record["settings"]["model"] == UNNAMED_BASE),
        _CALL.format(repo_id=repo_id, language=languages[0]),
        "`run.json` has the settings of training.",
    ]
    title, summary = repo_id.partition("/")[2], "A LoRA adapter for {base}"
    note = _TEXTS_NOTE * (record["settings"].get("beams", 1) > 1 and record["settings"].get("character_targets", False))
    return render_card(
        record, metrics, languages, title=title, library_name="peft", summary=summary, use=use, results_note=note
    )


def render_card(
    record: Mapping[str, Any],
    metrics: Mapping[str, Any],
    languages: Sequence[str],
    *,
    title: str,
    library_name: str,
    summary: str,
    use: Sequence[str],
    results_note: str = "",
) -> str:
    """What the cards of runs and of exports share. `summary` opens the first sentence, and names the `{base}`."""
    base, datasets, trained_on = record["settings"]["model"], record["datasets"], record["trained_on"]
    synthetic = any(dataset["synthetic"] for dataset in datasets)
    front_matter = {
        "pipeline_tag": "automatic-speech-recognition",
        "library_name": library_name,
        **({} if base == UNNAMED_BASE else {"base_model": base}),
        "language": hub_languages(languages),
        "tags": ["quasr", "whisper", "lora", *["synthetic"] * synthetic],
    }
    sections = [
        yaml_block(front_matter),
        f"# {plain(title)}",
        SYNTHETIC_NOTE * synthetic,
        _CLOSED_NOTE * any(dataset["access"]["closed"] for dataset in datasets),
        f"{summary.format(base='a Whisper model' if base == UNNAMED_BASE else plain(base))}, trained with "
        f"quasr_hf (variant {plain(record['variant'])}) on {trained_on['utterances']:,} utterances, "
        f"{trained_on['hours']:.2f} hours. Languages: {plain(', '.join(languages))}.",
        "## Results",
        *_results(metrics, record["variant"]),
        results_note,
        "## Use",
        *use,
        "## Training data",
        "These terms are the data's. No licence is stated for the model itself.",
        *(paragraph for dataset in datasets for paragraph in _source(dataset)),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _results(metrics: Mapping[str, Any], variant: str) -> Iterator[str]:
    models = {name: metrics[name] for name in ("untuned", "baseline") if name in metrics}
    rows = [
        (
            plain(model),
            split,
            plain(language),
            f"{own['utterances']:,}",
            f"{own['wer']:.1f}",
            f"{own['cer']:.1f}",
        )
        for split in ("test", "validation")
        for model, measured in {f"this model ({variant})": metrics, **models}.items()
        if split in measured
        for language, own in _by_language(measured[split]).items()
    ]
    if not rows:
        yield "There was no validation or test split, so errors were not measured."
        return
    yield table(("Model", "Split", "Language", "Utterances", "WER %", "CER %"), rows)
    yield f"Text was compared after normalisation: {plain(metrics['normalisation'])}."


def _by_language(measured: Mapping[str, Any]) -> Mapping[str, Any]:
    languages = measured["by_language"]
    return languages if len(languages) == 1 else {"all": measured, **languages}


def _source(dataset: Mapping[str, Any]) -> Iterator[str]:
    yield f"### {plain(dataset['name'])}"
    yield describe_scorers(dataset["scorers"])
    yield from describe_access(dataset["access"])
