import gc
import weakref

import torch

from pipeline.settings import Settings
from pipeline.steps.fitting.costs import measured_device

MB = 10**6


def test_the_peak_counts_the_steps_own_memory_and_nothing_earlier():
    info, earlier = {}, torch.ones(300 * MB, dtype=torch.uint8)
    with measured_device(Settings(device="cpu"), info):
        own = torch.ones(100 * MB, dtype=torch.uint8)
    assert 0.9 * own.nbytes < info["peak_memory_mb"] * MB < earlier.nbytes


def test_tensors_that_a_step_leaves_in_a_cycle_are_freed_at_its_end():
    with measured_device(Settings(device="cpu"), {}):
        weights = torch.ones(1)
        weights.owner, alive = weights, weakref.ref(weights)
        gc.collect()  # Makes it old, as a long training does.
        del weights
    assert alive() is None
    assert gc.get_freeze_count() == 0
