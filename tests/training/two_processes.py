"""Started by torchrun. Trains with the plain step and with the fast one, and saves what each process holds."""

import sys
from pathlib import Path

import torch

from quasr_hf import SampleLossCallback, WeightedSeq2SeqTrainer
from quasr_hf.training.orders import Curriculum
from tests.miniature import arguments, collate, examples, trainable, with_lora

WEIGHTS = [0.2, 3.0, 0.0, 1.0, 0.5, 2.0, 0.1]  # seven rows, which two processes cannot share evenly
METHODS = {"superloss_lambda": 0.5, "focal_gamma": 30, "order": Curriculum([range(7)], ramp=1)}


def train(folder, fast, options=None, **changes):
    model, log = with_lora(), SampleLossCallback()
    args = arguments(folder, **changes)
    trainer = WeightedSeq2SeqTrainer(
        model, args, collate, examples(7, WEIGHTS), callbacks=[log], fast=fast, short_window=False, **(options or {})
    )
    trainer.train()
    moved = trainable(with_lora()) - trainable(model)
    return moved, log.losses.values.tolist(), trainer.state.log_history[0]["loss"]


if __name__ == "__main__":
    folder, results = Path(sys.argv[1]), {}
    for fast in (False, True):
        shared = {"per_device_train_batch_size": 2}
        results["one step", fast] = train(folder, fast, gradient_accumulation_steps=2, **shared)
        results["epochs", fast] = train(folder, fast, num_train_epochs=2, learning_rate=0.02, **shared)
        results["methods", fast] = train(folder, fast, METHODS, num_train_epochs=2, learning_rate=0.02, **shared)
    torch.save(results, folder / f"{torch.distributed.get_rank()}.pt")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
