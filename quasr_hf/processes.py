"""Sharing work among the processes that accelerate or torchrun has started. With one, these do nothing special."""

import atexit
import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache
from typing import Any

from quasr_hf.errors import QuasrError

# The others wait while the main process reads a corpus. By default NCCL would end the job after ten minutes.
_LONGEST_WAIT = timedelta(days=1)


def _launched_with_others() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


def is_main_process() -> bool:
    return not _launched_with_others() or os.environ.get("RANK", "0") == "0"


@cache
def _group() -> Any:
    import torch
    from accelerate import PartialState

    # Without being told, CPU processes each run alone.
    state = PartialState(cpu=not torch.cuda.is_available(), timeout=_LONGEST_WAIT)
    atexit.register(state.destroy_process_group)  # they can abort on exit otherwise
    return state


def own_device() -> Any:
    """The torch device of this process."""
    import torch

    if _launched_with_others():
        return _group().device
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def share_out[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on every item, each in one of the processes. All get every result, in order, or the error."""
    if not _launched_with_others():
        return [work(item) for item in items]
    from accelerate.utils import gather_object

    group = _group()
    own: list[tuple[int, Any]]
    try:
        own = [(n, work(items[n])) for n in range(group.process_index, len(items), group.num_processes)]
    except (QuasrError, OSError) as error:
        own = [(-1, error)]
    results = dict(gather_object(own))
    if -1 in results:
        raise results[-1]
    return [results[n] for n in range(len(items))]


def on_main_process[Result](work: Callable[[], Result]) -> Result:
    """Do something once, such as writing a file, while the other processes wait for its result."""
    return share_out(lambda _: work(), [None])[0]
