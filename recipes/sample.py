"""Fine-tune Whisper in rounds, on data chosen from its errors. This is `quasr sample`, for accelerate to launch.

    accelerate launch recipes/sample.py --dataset nafsan lelepa nguna --policy rotation
    accelerate launch recipes/sample.py --dataset nafsan lelepa nguna --policy random     # the control

Each round shares its hours among the languages, ranks their utterances, masks some tokens, trains, and counts
the errors on validation. The loop is in quasr_hf/sampling/rounds.py; docs/sampling.md shows how to add a sampler.
"""

import sys

from quasr_hf.cli import main

if __name__ == "__main__":
    sys.exit(main(["sample", *sys.argv[1:]]))
