"""The ways to train: QuaSR's variants, and the methods that they are compared with."""

from quasr_hf.errors import QuasrError
from quasr_hf.weighting import AUTO, COMPONENTS

BASELINE = "baseline"
VARIANTS = (BASELINE, *COMPONENTS, AUTO)
DEFAULT_VARIANT = AUTO


def check_variant(variant: str) -> None:
    if variant not in VARIANTS:
        raise QuasrError(f'There is no variant "{variant}". Choose from {", ".join(VARIANTS)}.')
