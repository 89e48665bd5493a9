import os
import threading

import pytest
import torch

from pipeline.settings import Settings
from pipeline.steps import hardware, slots
from pipeline.steps.slots import own_slot
from pipeline.training import device, pulse


def test_a_step_has_the_threads_that_the_others_leave(tmp_path, monkeypatch):
    settings, told = Settings(jobs=3, threads=6, slots=tmp_path), []
    monkeypatch.setattr(torch, "set_num_threads", told.append)
    monkeypatch.setattr(slots, "_SECONDS_BETWEEN_LOOKS", 0)
    with own_slot(settings):
        pulse.beat("epoch", 0.1, 1)
        with (tmp_path / "cpu-2.lock").open("w") as other:
            assert hardware.try_lock(other)
            pulse.beat("epoch", 0.2, 1)
        pulse.beat("epoch", 0.3, 1)
    assert told == [6, 3, 6]


def test_small_steps_share_gpus_and_a_large_one_waits_for_a_whole_one(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    settings, given = Settings(jobs=4, gpus="0,1", slots=tmp_path), []

    def take(whole_device=False):
        with own_slot(settings, whole_device):
            given.append(os.environ["CUDA_VISIBLE_DEVICES"])

    large = threading.Thread(target=take, args=(True,), daemon=True)
    with own_slot(settings):
        with own_slot(settings):
            take()
            large.start()
            large.join(0.5)
            assert given == ["0"]
        large.join(30)
    assert given == ["0", "1"]


@pytest.mark.parametrize(
    ("cores", "gigabytes", "gpus", "settings", "jobs"),
    [
        (8, 64, 0, {}, 8),
        (8, 7, 0, {}, 2),
        (8, 2, 0, {}, 1),
        (8, 64, 0, {"threads": 2}, 2),
        (16, 128, 2, {}, 6),
        (2, 128, 4, {}, 4),
        (2, 2, 0, {"jobs": 5}, 5),
    ],
)
def test_the_jobs_follow_the_machine(monkeypatch, cores, gigabytes, gpus, settings, jobs):
    monkeypatch.delenv("SEQBENCH_JOBS")
    monkeypatch.setattr(hardware, "cores", lambda: cores)
    monkeypatch.setattr(hardware, "find_gpus", lambda _: list(map(str, range(gpus))))
    monkeypatch.setattr(device, "memory_bytes", lambda _: gigabytes * 10**9)
    assert hardware.crew(Settings(**settings)).jobs == jobs


def test_a_lasting_worker_keeps_to_one_gpu(tmp_path):
    crew = hardware.Crew(Settings(), 5, ["3", "7"])
    shares = [crew.environment(tmp_path, number) for number in range(5)]
    assert [one["SEQBENCH_GPUS"] for one in shares] == ["3", "7", "3", "7", "3"]
    assert {one["SEQBENCH_JOBS"] for one in shares} == {"3"}
