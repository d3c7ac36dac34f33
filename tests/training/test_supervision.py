from types import SimpleNamespace

import pytest

from quasr_hf import QuasrError
from quasr_hf.training.supervision import Supervisor


def supervise(losses, every):
    state = SimpleNamespace(log_history=[], global_step=0)
    for loss in losses:
        state.global_step += every
        state.log_history.append({"loss": loss, "step": state.global_step})
        Supervisor().on_log(SimpleNamespace(learning_rate=3e-3), state, None, {"loss": loss})
    return state.global_step


def test_a_loss_that_climbs_and_stays_up_stops_the_run_with_a_lower_rate():
    with pytest.raises(QuasrError, match=r"step 250: the loss has climbed from 1.4 to 3.0.*--learning_rate 0.001"):
        supervise([2.6, 1.7, 1.4, 3.3, 3.0, 2.9], every=50)


def test_a_spike_that_passes_and_the_noise_of_single_steps_do_not():
    assert supervise([2.6, 1.4, 3.3, 1.5, 1.3], every=50) == 250
    assert supervise([0.3, 2.5, 2.6, 0.4, 1.0] * 40, every=1) == 200
