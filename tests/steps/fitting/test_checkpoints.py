import pytest
import torch

from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan
from pipeline.settings import Settings
from pipeline.steps.fitting.checkpoints import Checkpoints
from pipeline.steps.job import Job
from pipeline.steps.walking import walk
from pipeline.store.outputs import Store
from pipeline.training.loop import Progress
from tests.examples import write_benchmark


def test_a_checkpoint_comes_back_in_another_process_until_discarded():
    saved = Progress(seconds=3)
    Checkpoints(Store(Settings()), "train/a", 0).save_if_due(saved, lambda: {"w": torch.eye(2)})

    checkpoints = Checkpoints(Store(Settings()), "train/a", 0)
    progress, tensors = checkpoints.checkpoint()
    assert progress == saved
    assert {name: one.tolist() for name, one in tensors.items()} == {"w": [[1, 0], [0, 1]]}
    assert Checkpoints(Store(Settings()), "train/b", 0).checkpoint() is None
    checkpoints.discard()
    checkpoints.discard()
    assert checkpoints.checkpoint() is None


def test_nothing_is_gathered_or_saved_before_the_interval():
    checkpoints = Checkpoints(Store(Settings()), "train/a", 3600)
    checkpoints.save_if_due(Progress(), lambda: pytest.fail("the tensors were asked for"))
    assert checkpoints.checkpoint() is None


@pytest.mark.parametrize("crash_after", [2, 5], ids=["while choosing the epoch", "in the refit"])
def test_a_crashed_training_resumes_to_the_same_weights(crash_after, tmp_path, monkeypatch):
    model = 'name = "caser"\nepochs = 4\npatience = 4\ndim = 8\nprecision = "float32"'
    benchmark = load_benchmark(write_benchmark(tmp_path, models=[model]))
    steps = plan(benchmark)
    [train] = steps.ids("train")
    for later in list(steps)[list(steps).index(train) + 1 :]:
        del steps[later]
    save, saves = Checkpoints.save_if_due, []

    def save_then_crash(self, progress, tensors):
        save(self, progress, tensors)
        saves.append(len(progress.curve))
        if len(saves) == crash_after:
            raise MemoryError

    unbroken = Job(benchmark, settings=Settings(home=tmp_path / "unbroken"))
    expected = unbroken.store.get(walk(unbroken, steps).refs[train])
    monkeypatch.setattr(Checkpoints, "save_if_due", save_then_crash)
    job = Job(benchmark, settings=Settings(checkpoint_seconds=0))
    assert train in walk(job, steps).failures
    resumed = job.store.get(walk(job, steps).refs[train])

    assert resumed.files == expected.files
    assert saves == list(range(1, len(expected.info["curve"]) + 1))
    assert Checkpoints(job.store, resumed.ref, 0).checkpoint() is None


@pytest.mark.parametrize("filling", [b"", bytes(400)], ids=["cut", "zeroed"])
def test_v7_a_damaged_checkpoint_is_not_resumed(filling):
    store, name = Store(Settings()), "train/a/checkpoint.safetensors"
    checkpoints = Checkpoints(store, "train/a", 0)
    checkpoints.save_if_due(Progress(), lambda: {"w": torch.ones(1000)})
    whole = store.read(name)
    store.write(name, whole[:1000] + filling + whole[1400:])
    assert checkpoints.checkpoint() is None
