import errno
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.settings import Settings, s3_store
from pipeline.store.outputs import Store


def writing(text):
    return lambda draft: (draft.folder / "file").write_text(text)


def content(store, output):
    return output.path("file").read_text()


def test_a_recipe_is_built_once_whatever_its_keys_order(store):
    first = store.make("kind", {"a": 1, "b": 2}, writing("first"))
    assert store.make("kind", {"b": 2, "a": 1}, writing("second")) == first
    assert content(store, store.make("kind", {"a": 2, "b": 2}, writing("third"))) == "third"


def test_force_replaces_an_output_and_leaves_its_readers_their_files(store):
    old = store.make("kind", {}, writing("old"))
    store.make("kind", {}, writing("new"), force=True)
    assert (content(store, old), content(store, store.get(old.ref))) == ("old", "new")


def test_the_digest_follows_the_content_and_not_the_recipe(store):
    one, same, other = (store.make("k", {"n": n}, writing(text)) for n, text in enumerate("aab"))
    assert one.digest == same.digest != other.digest


def test_a_crash_leaves_no_output_and_no_scratch(store, home):
    def crash(draft):
        writing("half")(draft)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.make("kind", {}, crash)
    assert store.listing() == []
    assert list(home.glob("scratch/*")) == []


def test_a_stored_file_has_the_mode_and_the_age_of_its_manifest(store):
    def private_and_old(draft):
        (draft.folder / "file").touch(0o600)
        os.utime(draft.folder / "file", (0, 0))

    output = store.make("kind", {}, private_and_old)
    file = output.path("file")
    assert file.stat().st_mode == (file.parents[1] / "manifest.json").stat().st_mode
    assert file.stat().st_mtime > (output.created - timedelta(hours=1)).timestamp()


def test_the_store_may_be_on_another_disk(store, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "rename", refuse)
    assert content(store, store.make("kind", {}, writing("whole"))) == "whole"


def test_racing_builders_all_get_the_winners_output(store):
    together = threading.Barrier(4)

    def race(number):
        def build(draft):
            together.wait(30)
            writing(str(number))(draft)

        return content(store, store.make("kind", {}, build))

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(race, range(4)))) == 1


def test_a_newer_format_is_refused(store):
    name = f"{store.make('kind', {}, writing('')).ref}/manifest.json"
    store.write(name, json.dumps(json.loads(store.read(name)) | {"format": 2}).encode())
    with pytest.raises(SeqbenchError, match="newer seqbench"):
        store.make("kind", {}, writing(""))


def test_a_missing_output_and_an_unknown_scheme_name_the_setting(store):
    with pytest.raises(SeqbenchError, match="share SEQBENCH_STORE"):
        store.get("kind/absent")
    with pytest.raises(SeqbenchError, match="SEQBENCH_STORE must be"):
        Store(Settings(store="ftp://127.0.0.1/store"))


def test_an_unreachable_store_is_a_passing_fault(remote, bucket):
    remote.objects = s3_store(remote.location, retry_config={"max_retries": 0})
    bucket.shutdown()
    bucket.server_close()
    with pytest.raises(UnavailableError, match="the store failed"):
        remote.find("kind/key")
