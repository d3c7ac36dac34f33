"""What a round trains on, with the state that the next round's choice starts from."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from quasr_hf.files import written_whole

_PLAN_FILE = "plan.safetensors"
_MEMORY = "memory."


@dataclass(frozen=True)
class Plan:
    rows: np.ndarray  # of the train split; one may occur twice
    kept: np.ndarray  # for each text token of the train split: False where it is masked
    shares: np.ndarray  # by domain
    times_selected: np.ndarray  # by row, this round included
    memory: dict[str, np.ndarray]  # the samplers' own

    def save(self, folder: Path) -> None:
        arrays = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "memory"}
        arrays |= {_MEMORY + name: np.asarray(array, order="C") for name, array in self.memory.items()}
        with written_whole(folder / _PLAN_FILE) as partial:
            partial.write_bytes(save(arrays))

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / _PLAN_FILE).is_file():
            return None
        arrays = {name: array.copy() for name, array in load((folder / _PLAN_FILE).read_bytes()).items()}
        memory = {name.removeprefix(_MEMORY): arrays.pop(name) for name in list(arrays) if name.startswith(_MEMORY)}
        return cls(**arrays, memory=memory)
