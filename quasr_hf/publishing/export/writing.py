"""`quasr export`: convert a run, scan and check the result, and only then put it in place."""

import logging
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from quasr_hf.dataset.storage import CARD_FILE
from quasr_hf.errors import QuasrError
from quasr_hf.files import folder_written_whole, write_json, write_text
from quasr_hf.publishing.export.card import render_export_card
from quasr_hf.publishing.export.checking import count_agreeing, take_probes
from quasr_hf.publishing.export.plain_whisper import plain_whisper
from quasr_hf.publishing.export.provenance import Provenance, inputs_for_own_use
from quasr_hf.publishing.export.runtime import Runtime
from quasr_hf.publishing.leaks import refuse_leaks
from quasr_hf.publishing.model_card import EXPORT_FILE
from quasr_hf.publishing.permission import describe_permission, own_words
from quasr_hf.publishing.upload import Upload
from quasr_hf.whisper.loading import Recogniser

logger = logging.getLogger(__name__)

FORMATS = ("merged", "ct2")


def export(run: Path | str, out: Path | str, format: str = "merged", *, datasets: Sequence[Path | str] = ()) -> Path:
    """Write the run to the new folder `out`, for transformers (merged) or faster-whisper (ct2).

    `datasets` are the new places of inputs that have moved.
    """
    run, out, runtime = Path(run), Path(out), runtime_for(format)
    provenance = Provenance.of(run, inputs_for_own_use(run, list(map(Path, datasets))))
    with folder_written_whole(out, "--out") as folder:
        written = write_export(run, folder, runtime, provenance)
    logger.info("%s", "\n".join([f"Wrote {out}. Its {CARD_FILE} shows how to call {runtime.name}.", *written.notes]))
    return out


def runtime_for(format: str) -> Runtime:
    if format not in FORMATS:
        raise QuasrError(f'There is no export format "{format}". Choose {" or ".join(FORMATS)}.')
    return import_module(f"{__package__}.{format}").RUNTIME  # ct2 needs an extra


def write_export(
    run: Path, folder: Path, runtime: Runtime, provenance: Provenance, repo_id: str | None = None
) -> Upload:
    """Fill an empty folder with an export that has passed the scan for leaks and the check against the run."""
    recogniser, inputs = Recogniser.load(run), provenance.inputs
    vocabulary = recogniser.vocabulary
    multilingual = getattr(recogniser.model.generation_config, "lang_to_id", None)
    codes = vocabulary.language_tokens if multilingual else {}
    probes = take_probes(recogniser, [each.dataset for each in inputs if each.dataset])
    runtime.save(plain_whisper(recogniser, run), folder)
    del recogniser  # before the runtime loads a second copy

    write_json(folder / EXPORT_FILE, provenance.record)
    write_text(folder / CARD_FILE, render_export_card(runtime, provenance, vocabulary, codes, repo_id))
    words = [words for each in inputs for words in own_words(each.access)]
    refuse_leaks(_WithoutWeights("model", folder, [], provenance.local_paths, words), "exported")

    transcribe = runtime.load(folder)
    named = codes if len(codes) > 1 else {}  # a folder of one language must know it by itself
    agreeing = sum(count_agreeing(probe, transcribe, named.get(probe.language)) for probe in probes)
    clips = sum(len(probe.clips) for probe in probes)
    notes = [
        f"Checked: {runtime.name} agrees with the run's greedy decoding on {agreeing} of {clips} clips.",
        *(describe_permission(each.recorded["name"], each.access) for each in inputs),
    ]
    return Upload("model", folder, notes, provenance.local_paths, words)


class _WithoutWeights(Upload):
    """CTranslate2's weights have no header, and read as text they would spell an address by chance."""

    @property
    def files(self) -> dict[str, Path]:
        return {name: path for name, path in super().files.items() if path.suffix != ".bin"}
