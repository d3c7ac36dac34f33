"""This package, through the same calls as `quasr train` and `quasr build`."""

from dataclasses import replace
from pathlib import Path

from quasr_hf.benchmark.measuring import Job, Stopwatch, now, peak_memory
from quasr_hf.benchmark.stock import speech_per_step
from quasr_hf.corpus.utterance import SPLITS
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.dataset.scoring import add_scores, check_scorers
from quasr_hf.recognition.evaluation import evaluate_speech
from quasr_hf.recognition.speech import read_rows
from quasr_hf.training.callback import SampleLossCallback
from quasr_hf.training.settings import training_arguments
from quasr_hf.training.supervision import Supervisor
from quasr_hf.training.tuning import Tuning
from quasr_hf.whisper.hardware import precision_of


def train_and_decode(job: Job) -> dict[str, float]:
    datasets = [open_dataset(job.dataset)]
    args = training_arguments(job.settings, job.scratch)
    rows = {split: table for split in SPLITS if len(table := read_rows(datasets, split))}
    tuning = Tuning(job.recipe, datasets, rows, args.device)
    figures: dict[str, float] = {}
    stopwatch = Stopwatch(job.seconds)
    with peak_memory(figures, args.device):
        trainer = tuning.trainer(args, tuning.examples(), [Supervisor(), SampleLossCallback(), stopwatch])
        trainer.train()
    figures |= stopwatch.figures(speech_per_step(tuning.train.rows["duration"].tolist(), args))
    started = now()
    recogniser = tuning.finish(trainer)
    recogniser.save(Path(job.scratch))
    tuning.evaluate(recogniser, args)
    figures["search_s"] = now() - started

    # Greedy, as the peer is. With its end token held back, a clip runs a little past its reference's length.
    vocabulary, speller = tuning.vocabulary, recogniser.speller
    output = recogniser.model.get_output_embeddings().weight.data
    output[speller.end_id] = output[speller.byte_ids].mean(dim=0)  # a mean of logits is never the highest
    for name, speech in tuning.held_out.items():
        tokens = sum(len(speller.spell(text, vocabulary.by_character)) for text in speech.rows["text"])
        limited = replace(vocabulary, tokens_per_s=tokens / speech.rows["duration"].sum())
        started = now()
        evaluate_speech(replace(recogniser, vocabulary=limited), speech, precision_of(args), greedy=True)
        figures[f"{name}_decoding_s"] = now() - started
    return figures


def score_all(job: Job) -> dict[str, float]:
    """Every score of a default build, with the fitting of the aligner."""
    dataset = open_dataset(job.dataset)
    check_scorers("default", None, None)
    started = now()
    add_scores(dataset.splits, orthography=dataset.orthography)
    return {"scoring_s": now() - started}
