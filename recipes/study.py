"""Compare weighting methods over corpora and seeds. This is `quasr study`, as a script.

    python recipes/study.py --dataset corpus --methods baseline,AQ,filter10,superloss --seeds 3
    python recipes/study.py --config recipes/paper_study.yaml

Each seed's baseline is trained once, and shared by the methods that need its losses. Repeat the command to go
on after an interruption, or start it several times to share the runs. docs/study.md describes what it writes.
"""

import sys

from quasr_hf.cli import main

if __name__ == "__main__":
    sys.exit(main(["study", *sys.argv[1:]]))
