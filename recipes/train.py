"""Fine-tune Whisper with QuaSR weights. This is `quasr train`, as a script for accelerate to launch.

    accelerate launch recipes/train.py --variant AQ
    accelerate launch recipes/train.py --variant AQ --dataset dataset_builders/nguna --preset paper

A run trains an unweighted baseline with a SampleLossCallback, joins its learnability with the dataset's
scores into weights, trains again with the WeightedSeq2SeqTrainer, and prints WER and CER for both.
The steps are in quasr_hf/training/run.py; docs/trainer.md shows them in a script of your own.
"""

import sys

from quasr_hf.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
