"""One process's part in a study: it claims the next free run until none is left."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from accelerate.utils import release_memory

from quasr_hf.durations import in_words
from quasr_hf.errors import QuasrError
from quasr_hf.files import DiskFull, surfacing_interruptions
from quasr_hf.processes import on_main_process
from quasr_hf.study.corpora import Corpus
from quasr_hf.study.entries import Entry
from quasr_hf.study.folder import StudyFolder, Trial
from quasr_hf.study.timing import seconds_per_step, work_of_run, work_of_step
from quasr_hf.training.methods import BASELINE
from quasr_hf.training.stages import Stages

logger = logging.getLogger(__name__)

_WAIT_S = 0.5


@dataclass
class Worker:
    study: StudyFolder
    corpora: Mapping[str, Corpus]
    entries: Mapping[str, Entry]
    trials: Sequence[Trial]  # those of one split together, its baselines first
    keep_models: bool
    _loaded: dict[tuple[str, int], Stages] = field(default_factory=dict)  # one split at most
    _seconds: float = 0.0
    _work: float = 0.0

    def work(self) -> None:
        while True:
            with ExitStack() as claims:
                trial = on_main_process(lambda: self._claim_next(claims))
                if trial is None:
                    return
                self._attempt(trial)

    def _left(self) -> list[Trial]:
        return [trial for trial in self.trials if not self.study.is_finished(trial) and not self.study.failure(trial)]

    def _claim_next(self, claims: ExitStack) -> Trial | None:
        """None once every run is done or in another process's hands. It waits while only baselines hold it up."""
        while True:
            waiting = False
            with self.study.lock("claims"):
                for trial in sorted(self._left(), key=lambda trial: trial[:2] not in self._loaded):
                    baseline = trial._replace(method=BASELINE)
                    if self.entries[trial.method].needs_baseline and not self.study.is_finished(baseline):
                        if self.study.failure(baseline):
                            self.study.record_failure(trial, "It needs the baseline, which failed.")
                        else:
                            waiting = True
                    elif lock := self.study.try_claim(trial):
                        if not self.study.is_finished(trial) and not self.study.failure(trial):  # just now
                            claims.callback(lock.release)
                            return trial
                        lock.release()
            if not waiting:
                return None
            time.sleep(_WAIT_S)

    def _attempt(self, trial: Trial) -> None:
        try:
            with surfacing_interruptions():
                self._train(trial)
        except DiskFull:  # every other run would fail too
            raise
        except Exception as error:  # whatever stops one run must not lose the others
            expected = isinstance(error, QuasrError | OSError)
            if not expected and self.corpora[trial.corpus].as_built.args.world_size > 1:
                raise  # the other processes of this run cannot be told
            message = str(error) if expected else f"{type(error).__name__}: {error}"
            logger.error("%s failed: %s", trial, message, exc_info=not expected)
            on_main_process(lambda: self.study.record_failure(trial, message))
            self._loaded.clear()  # the model may still have its adapter on
        release_memory()

    def _train(self, trial: Trial) -> None:
        if trial[:2] not in self._loaded:
            self._loaded.clear()
            prepared = self.corpora[trial.corpus].prepare(trial.fold, self.study)
            self._loaded[trial[:2]] = Stages(prepared, prepared.tuning())
        shared = self._loaded[trial[:2]]
        left = on_main_process(self._left)
        logger.info("%s. %s", trial, self._forecast(left, shared))

        started, prepared = time.monotonic(), shared.prepared.with_seed(trial.seed)
        self.entries[trial.method].train(Stages(prepared, shared.tuning, self.keep_models), self.study.of_run(trial))
        self._seconds += time.monotonic() - started
        self._work += work_of_run(prepared)

    def _forecast(self, left: Sequence[Trial], stages: Stages) -> str:
        count = f"{len(left)} of {len(self.trials)} runs are left"
        by_split = {split: work_of_run(self.corpora[split[0]].unscored[split[1]]) for split in {t[:2] for t in left}}
        work = sum(by_split[trial[:2]] for trial in left)
        processes = on_main_process(lambda: self.study.count_running(left))
        if self._work:
            return f"{count}: about {in_words(work * self._seconds / self._work / processes)}."
        pace = seconds_per_step(stages.prepared, stages.tuning) / work_of_step(stages.prepared)
        return f"{count}: about {in_words(work * pace / processes)} of training, and then their decoding."
