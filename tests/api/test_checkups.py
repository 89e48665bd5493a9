import pytest

from pipeline import api
from pipeline.store.outputs import Store
from pipeline.testing.devices import DeviceCheck


def test_a_sound_machine_passes_and_keeps_nothing(home, mlflow_client):
    done = api.doctor(["markov", "fmc"])
    assert (list(done.found), done.failures) == (["store", "MLflow", "device", "markov", "fmc"], {})
    assert not [one for one in (home / "store").rglob("doctor*") if one.is_file()]


def test_each_fault_is_named_and_the_other_checks_go_on(mlflow_client, monkeypatch):
    monkeypatch.setattr(Store, "claim", lambda self, name, data: self.write(name, data) or data)
    done = api.doctor(["sasrek", "pop"])
    assert list(done.found) == ["MLflow", "device", "pop"]
    assert "second writer" in done.failures["store"]
    assert "Did you mean 'sasrec'" in done.failures["sasrek"]


@pytest.mark.parametrize(
    ("found", "fault"),
    [
        (DeviceCheck(0.5, 0.9, 0.0), "it reached 0.50, and 0.90 on the CPU"),
        (DeviceCheck(0.9, 0.9, 0.3), "its scores differ from the CPU's by 30% of their spread"),
        (DeviceCheck(float("nan"), 0.9, 0.0), "it reached nan, and 0.90 on the CPU"),
        (DeviceCheck(0.85, 0.9, 0.001), None),
    ],
)
def test_a_device_must_learn_and_score_as_the_cpu_does(found, fault):
    assert found.fault == fault
