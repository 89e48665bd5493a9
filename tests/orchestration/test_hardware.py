import os
import subprocess
import sys
import threading

import pytest
import torch

from pipeline.errors import SeqbenchError
from pipeline.orchestration.worker import work
from pipeline.settings import Settings
from pipeline.steps import hardware
from pipeline.steps.slots import own_slot


def test_each_task_gets_its_own_gpu_and_one_too_many_waits(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    settings, given = Settings(gpus="2,5"), []

    def take():
        with own_slot(settings):
            given.append(os.environ["CUDA_VISIBLE_DEVICES"])

    third = threading.Thread(target=take, daemon=True)
    with own_slot(settings):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "2"
        with own_slot(settings):
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "5"
            third.start()
            third.join(0.5)
            assert given == []
        third.join(30)
    assert given == ["5"]


def test_gpus_keep_the_names_that_the_worker_was_given(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert (hardware.find_gpus("auto"), hardware.find_gpus("cpu")) == (["0", "1"], [])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    assert hardware.find_gpus("auto") == ["3", "1"]
    with pytest.raises(SeqbenchError, match="one of the 2 GPUs"):
        work(gpu=True, tasks=3)


def test_a_worker_without_celery_names_the_tested_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "celery", None)
    with pytest.raises(SeqbenchError, match=r"pip install --constraint constraints\.txt"):
        work()


def test_a_gpu_worker_without_a_gpu_does_not_start(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SeqbenchError, match="sees no GPU"):
        work(gpu=True)


@pytest.mark.parametrize(
    ("quota", "tasks", "threads", "expected"),
    [("max", 4, None, "4"), ("600000", 2, None, "3"), ("50000", 2, None, "1"), ("max", 4, 7, "7")],
)
def test_tasks_share_the_cores_of_their_container(
    quota, tasks, threads, expected, tmp_path, monkeypatch
):
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    monkeypatch.setattr(hardware, "_CONTAINER_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    assert set(hardware.task_share(Settings(threads=threads), tasks, []).values()) == {expected}


def test_the_libraries_keep_to_a_tasks_share():
    code = (
        "import numpy, polars, pyarrow, threadpoolctl\n"
        "blas = [pool['num_threads'] for pool in threadpoolctl.threadpool_info()]\n"
        "print(*{polars.thread_pool_size(), pyarrow.cpu_count(), *blas})"
    )
    inherited = os.environ | {"OMP_NUM_THREADS": "8", "OPENBLAS_NUM_THREADS": "8"}
    share = inherited | hardware.task_share(Settings(threads=1), 1, [])
    assert subprocess.check_output([sys.executable, "-c", code], env=share, text=True) == "1\n"
