"""The card of an export."""

from collections.abc import Iterator, Mapping, Sequence

from quasr_hf.dataset.card import plain, table
from quasr_hf.publishing.export.provenance import Provenance
from quasr_hf.publishing.export.runtime import Runtime
from quasr_hf.publishing.model_card import render_card
from quasr_hf.whisper.vocabulary import Vocabulary

_SHORTEST_PIECE_S = 2


def piece_length_s(vocabulary: Vocabulary, runtime: Runtime) -> float:
    """No longer than the train clips, nor than fast speech can be within the runtime's token limit."""
    fast_tokens_per_s = vocabulary.tokens_per_s / 2  # the rate of a loop is twice that of fast speech
    return round(max(_SHORTEST_PIECE_S, min(vocabulary.longest_clip_s, runtime.most_tokens / fast_tokens_per_s)), 1)


def render_export_card(
    runtime: Runtime, provenance: Provenance, vocabulary: Vocabulary, codes: Mapping[str, str], repo_id: str | None
) -> str:
    """`codes` has the Whisper code of each language, unless the base model knew English alone."""
    languages = [provenance.new_names.get(name, name) for name in vocabulary.language_tokens]
    piece_s = piece_length_s(vocabulary, runtime)
    fields = {
        "model": repo_id or ".",
        "language": f", language={next(iter(codes.values()))!r}" if codes else "",
        "piece_s": piece_s,
    }
    use = [
        f"This needs {runtime.needs}." + ' In place of `"."`, give this folder\'s path.' * (not repo_id),
        *_describe_codes(languages, list(codes.values())),
        f"### A clip of up to {piece_s:g} s",
        f"```python\n{runtime.clip_call.format(**fields)}\n```",
        "### Anything longer",
        f"Cut it at pauses. The model learnt from clips of up to about {vocabulary.longest_clip_s:.0f} s and drops "
        f"words from longer ones, and {runtime.name} stops at {runtime.most_tokens} tokens for each window.",
        f"```python\n{runtime.recording_call.format(**fields)}\n```",
        f"Both calls search five beams. Add `{runtime.greedy_argument}` for more speed and a few more errors. "
        "The model does not write timestamps, translate, or follow a prompt. "
        "It can repeat itself on a piece that holds less than a word or two.",
    ]
    return render_card(
        provenance.record,
        provenance.metrics,
        languages,
        title=repo_id.partition("/")[2] if repo_id else f"Whisper for {', '.join(languages)}",
        library_name=runtime.library_name,
        summary=f"A model for {runtime.name}: {{base}} with a LoRA adapter merged in",
        results_note="These are the results of quasr_hf's own decoding. This folder holds the Whisper model alone, "
        "without the language model and CTC head that such decoding can use, so expect more errors.",
        use=use,
    )


def _describe_codes(languages: Sequence[str], codes: Sequence[str]) -> Iterator[str]:
    if len(codes) == 1:
        yield f"`{codes[0]}` is Whisper's code that stands for this model's language. The calls also work without it."
    elif codes:
        yield "Always pass `language`: the model has not learnt to detect it. Each language has one of Whisper's codes."
        yield table(("Language", "Code to pass"), zip(map(plain, languages), codes, strict=True))
