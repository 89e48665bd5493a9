import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from obstore.exceptions import GenericError
from obstore.store import LocalStore

from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.settings import Settings, s3_store
from pipeline.store import objects
from pipeline.store.outputs import Store

CONTENT = bytes(range(256)) * 8


def make(store):
    return store.make("kind", {}, lambda draft: (draft.folder / "file").write_bytes(CONTENT))


@pytest.fixture
def hasty(bucket, monkeypatch):
    """A store on S3 that bears a second of silence and never tries twice."""
    monkeypatch.setenv("AWS_READ_TIMEOUT", "1s")
    monkeypatch.setenv("AWS_TIMEOUT", "1s")  # Stands for obstore's limit on a whole body.
    monkeypatch.setattr(objects, "s3_store", partial(s3_store, retry_config={"max_retries": 0}))
    return Store(Settings(store="s3://bucket"))


def test_o5_a_slow_download_arrives(hasty, bucket):
    output = make(hasty)
    bucket.pause = 0.15
    assert output.path("file").read_bytes() == CONTENT


def test_o5_a_slow_upload_arrives(hasty, bucket):
    bucket.pause = 0.15
    hasty.write("large", CONTENT * 1024)
    assert bucket.objects["/bucket/large"] == CONTENT * 1024


@pytest.mark.parametrize("fault", [{"breaks_off": True}, {"pause": 3}])
def test_o5_a_cut_or_silent_transfer_is_a_passing_fault(hasty, bucket, fault):
    output = make(hasty)
    vars(bucket).update(fault)
    with pytest.raises(UnavailableError, match="the store failed") as raised:
        output.path("file")
    assert "credentials" not in str(raised.value)
    bucket.breaks_off, bucket.pause = False, 0
    assert hasty.get(output.ref).path("file").read_bytes() == CONTENT


def test_a_refusal_blames_the_credentials(remote, bucket):
    bucket.refuses = True
    with pytest.raises(SeqbenchError, match="check the credentials"):
        remote.find("kind/key")


@pytest.fixture
def profile(bucket, tmp_path, monkeypatch):
    (tmp_path / "credentials").write_text(
        "[shop]\naws_access_key_id = from-profile\naws_secret_access_key = secret\n"
    )
    (tmp_path / "config").write_text(
        f"[profile shop]\nregion = eu-north-1\nendpoint_url = {bucket.address}\n[profile bare]\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "shop")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


@pytest.mark.parametrize(
    ("variables", "key", "region"),
    [
        ({}, "from-profile", "eu-north-1"),
        ({"AWS_REGION": "eu-west-3"}, "from-profile", "eu-west-3"),
        ({"AWS_DEFAULT_REGION": "eu-west-2"}, "from-profile", "eu-west-2"),
        ({"AWS_ACCESS_KEY_ID": "given", "AWS_SECRET_ACCESS_KEY": "secret"}, "given", "us-east-1"),
    ],
)
def test_o7_a_profile_signs_requests(profile, bucket, monkeypatch, variables, key, region):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert make(Store(Settings(store="s3://bucket"))).path("file").read_bytes() == CONTENT
    assert f"Credential={key}/" in bucket.signatures[-1]
    assert f"/{region}/s3/" in bucket.signatures[-1]


def test_o7_a_profile_may_name_its_own_server(profile, bucket, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert s3_store("s3://bucket").config["endpoint"] == bucket.address


@pytest.mark.parametrize(("name", "why"), [("typo", "not be found"), ("bare", "no credentials")])
def test_o7_an_unusable_profile_is_refused_by_name(profile, monkeypatch, name, why):
    monkeypatch.setenv("AWS_PROFILE", name)
    with pytest.raises(SeqbenchError, match=f"AWS_PROFILE: .*'{name}'.*{why}"):
        Store(Settings(store="s3://bucket"))


def test_o7_a_profile_without_boto3_is_refused_by_name(profile, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(SeqbenchError, match="AWS_PROFILE needs boto3"):
        Store(Settings(store="s3://bucket"))


def test_o7_without_hard_links_a_race_still_has_one_winner(store, monkeypatch):
    put, together = LocalStore.put, threading.Barrier(4)

    def put_without_links(self, name, content, mode=None):
        if mode == "create":
            together.wait(30)
            raise GenericError("Unable to rename file: Operation not permitted (os error 1)")
        return put(self, name, content)

    monkeypatch.setattr(LocalStore, "put", put_without_links)
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(make, [store] * 4))
    assert made == [store.get(made[0].ref)] * 4
