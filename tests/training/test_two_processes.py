import pytest
import torch

from tests.launching import on_two_processes
from tests.miniature import eq_11_alone, examples, relative_error, with_lora
from tests.training.two_processes import METHODS, WEIGHTS, train


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    on_two_processes("tests.training.two_processes", folder)
    return [torch.load(folder / f"{rank}.pt") for rank in (0, 1)]


@pytest.mark.parametrize("fast", [False, True])
def test_one_step_on_two_processes_equals_the_single_large_batch(results, fast):
    loss, gradient, _ = eq_11_alone(with_lora(), examples(7), WEIGHTS)
    for process in results:
        moved, _, logged = process["one step", fast]
        assert relative_error(moved, gradient) < 1e-4
        assert logged == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize("fast", [False, True])
def test_each_process_ends_with_the_adapter_and_log_of_one_process(results, tmp_path, fast):
    moved, log, _ = train(tmp_path, fast, per_device_train_batch_size=4, num_train_epochs=2, learning_rate=0.02)
    for process in results:
        own_moved, own_log, _ = process["epochs", fast]
        assert relative_error(own_moved, moved) < 1e-3
        assert [row[:2] for row in own_log] == [row[:2] for row in log]
        assert [row[2] for row in own_log] == pytest.approx([row[2] for row in log], rel=1e-4)


@pytest.mark.parametrize("fast", [False, True])
def test_superloss_focal_loss_and_a_curriculum_train_as_on_one_process(results, tmp_path, fast):
    moved, *_ = train(tmp_path, fast, METHODS, per_device_train_batch_size=4, num_train_epochs=2, learning_rate=0.02)
    for process in results:
        assert relative_error(process["methods", fast][0], moved) < 2e-3
