import json
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.errors import DamagedError, SeqbenchError
from pipeline.store import checksums, keys, outputs

WHOLE = b"the whole file"
DAMAGE = {"zeroed": WHOLE[:7] + bytes(7), "cut": WHOLE[:7], "empty": b""}


def make(store, content=WHOLE, **options):
    return store.make("kind", {}, lambda to: (to.folder / "file").write_bytes(content), **options)


def stored(output):
    return f"{output.ref}/{output.attempt}/file"


def manifest(output):
    return f"{output.ref}/manifest.json"


@pytest.fixture
def hashed(monkeypatch):
    files, digest = [], keys.file_digest
    monkeypatch.setattr(keys, "file_digest", lambda path: files.append(path) or digest(path))
    return files


@pytest.mark.parametrize("damage", DAMAGE)
def test_v7_a_damaged_file_is_named_and_made_again(either, damage):
    output = make(either)
    either.write(stored(output), DAMAGE[damage])
    with pytest.raises(DamagedError, match=stored(output)) as raised:
        output.path("file")
    sent = pickle.loads(pickle.dumps(raised.value))
    assert (sent.ref, str(sent)) == (output.ref, str(raised.value))
    assert either.find(output.ref) is None
    with pytest.raises(DamagedError):
        either.get(output.ref)
    assert make(either).path("file").read_bytes() == WHOLE


def test_v7_a_file_that_is_gone_from_s3_is_made_again(remote, bucket):
    output = make(remote)
    del bucket.objects[f"/bucket/{stored(output)}"]
    with pytest.raises(DamagedError, match=f"s3://bucket/{stored(output)}"):
        output.path("file")
    assert make(remote).path("file").read_bytes() == WHOLE


def test_v7_a_damaged_copy_is_fetched_again_and_the_output_stays(remote):
    output = make(remote)
    output.path("file").write_bytes(DAMAGE["zeroed"])
    assert output.path("file").read_bytes() == WHOLE
    assert remote.find(output.ref) == output


@pytest.mark.parametrize("damage", [*DAMAGE, "deleted"])
def test_v7_a_cache_hit_is_never_a_damaged_output(store, damage, capfd):
    file = make(store).path("file")
    file.write_bytes(DAMAGE[damage]) if damage in DAMAGE else file.unlink()
    assert make(store).path("file").read_bytes() == WHOLE
    assert capfd.readouterr().err == f"{file} is damaged or missing; making it again.\n"


@pytest.mark.parametrize("content", [b'{"format": 1, "ki', bytes(9), b"\xff\xfe\xfd", b"[]", b"{}"])
def test_v7_a_damaged_manifest_counts_as_absent(either, content):
    output = make(either)
    either.write(manifest(output), content)
    assert either.find(output.ref) is None
    with pytest.raises(DamagedError, match=manifest(output)):
        either.get(output.ref)
    assert make(either, b"new") == either.get(output.ref) != output


def test_a_newer_manifest_with_other_fields_is_not_taken_for_damage(store):
    store.write(manifest(make(store)), b'{"format": 2}')
    with pytest.raises(SeqbenchError, match="newer seqbench"):
        make(store)


def test_a_manifest_without_sizes_is_a_cache_hit(store):
    output = make(store)
    store.write(
        manifest(output), json.dumps(output.model_dump(mode="json", exclude={"sizes"})).encode()
    )
    assert make(store).attempt == output.attempt


@pytest.mark.parametrize("when", ["before the reader looks", "just before the reader discards"])
def test_v7_a_late_reader_leaves_a_sound_replacement_alone(either, when, monkeypatch):
    old, swap = make(either), either.swap
    either.write(stored(old), b"")
    if when == "before the reader looks":
        make(either, b"new", force=True)
    else:
        monkeypatch.setattr(
            either, "swap", lambda *given: make(either, b"new", force=True) and swap(*given)
        )
    with pytest.raises(DamagedError):
        old.path("file")
    assert either.get(old.ref).path("file").read_bytes() == b"new"


def test_v7_racing_menders_all_get_one_output(either):
    either.write(manifest(make(either)), b"{")
    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        made = pool.map(lambda _: either.make("kind", {}, lambda _: together.wait(30)), range(4))
        assert len({output.attempt for output in made}) == 1


def test_an_unchanged_file_is_hashed_once_and_a_changed_one_again(store, hashed, monkeypatch):
    monkeypatch.setattr(checksums, "_SETTLING_SECONDS", -1)
    output = make(store)
    hashed.clear()
    assert [output.path("file")] == [output.path("file")] == hashed
    hashed[0].write_bytes(DAMAGE["cut"])
    with pytest.raises(DamagedError):
        output.path("file")


@pytest.fixture
def large(store, monkeypatch):
    """An output whose file counts as large, and is never remembered as read."""
    monkeypatch.setattr(outputs, "_SMALL_BYTES", 4)
    monkeypatch.setattr(checksums, "_SETTLING_SECONDS", float("inf"))
    return make(store)


def test_a_cache_hit_reads_a_large_file_only_once_after_it_was_touched(store, large, hashed):
    assert (make(store), hashed) == (large, [])
    os.utime(store.address(manifest(large)), (0, 0))  # As in a copy that keeps the times.
    assert (make(store), make(store), len(hashed)) == (large, large, 1)


@pytest.mark.parametrize(("damage", "manifest_time"), [("zeroed", 0), ("cut", 2**32)])
def test_v7_a_large_files_time_or_size_gives_its_damage_away(store, large, damage, manifest_time):
    store.write(stored(large), DAMAGE[damage])
    os.utime(store.address(manifest(large)), (manifest_time, manifest_time))
    assert make(store).path("file").read_bytes() == WHOLE


@pytest.mark.parametrize("kept", [0, 7, 40])
@pytest.mark.parametrize("zeroed", [False, True])
def test_v7_a_damaged_sealed_object_counts_as_absent(store, kept, zeroed):
    store.write_sealed("checkpoint", WHOLE)
    assert store.read_sealed("checkpoint") == WHOLE
    sealed = store.read("checkpoint")
    store.write("checkpoint", sealed[:kept].ljust(len(sealed) * zeroed, b"\0"))
    assert store.read_sealed("checkpoint") is None
