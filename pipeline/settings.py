"""Where things live and which hardware to use: all that is not part of a benchmark."""

import os
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, NonNegativeFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    from obstore.store import S3Store

KEYED = False

Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
# obstore's `timeout` covers a whole body, however large. Only silence is a fault.
_S3_PATIENCE = {"timeout": "1d", "read_timeout": "30s"}
# obstore reads these from AWS_* variables only while it is given no client option at all.
_S3_CLIENT_OPTIONS = (
    "allow_http",
    "allow_invalid_certificates",
    "connect_timeout",
    "http1_only",
    "http2_only",
    "pool_idle_timeout",
    "pool_max_idle_per_host",
    "proxy_ca_certificate",
    "proxy_excludes",
    "proxy_url",
    "read_timeout",
    "user_agent",
)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SEQBENCH_", env_ignore_empty=True, validate_default=True
    )

    home: Folder = Path("~/.seqbench")
    store: str | None = None
    raw_dir: Folder | None = None
    mirror: str | None = None
    benchmarks: Folder | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: PositiveInt | None = None
    jobs: PositiveInt | None = None
    checkpoint_seconds: NonNegativeFloat = 60
    mlflow_url: str | None = None  # Where a browser finds MLflow, if not at the tracking URI.
    notify: SecretStr | None = None  # Apprise URLs.
    # Under a scheduler:
    gpu_queue: str = "gpu"
    gpu_pool: str = "default_pool"
    gpus: str | None = None  # CUDA devices that tasks take turns on, such as "0,1".
    slots: Folder | None = None  # Holds the locks by which `jobs` steps share the devices.
    retry_seconds: PositiveInt = 30
    watch_seconds: PositiveInt = 300


def read_settings(jobs: int | None = None) -> Settings:
    if jobs is not None and (isinstance(jobs, bool) or not isinstance(jobs, int) or jobs < 1):
        raise SeqbenchError(f"jobs must be a whole number of 1 or more, not {jobs!r}")
    try:
        return Settings(jobs=jobs) if jobs else Settings()
    except ValidationError as error:
        problems = (f"SEQBENCH_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise SeqbenchError("\n".join(problems)) from None


def s3_store(url: str, **options: Any) -> S3Store:
    """Opens `s3://bucket` or a folder in it. `options` are obstore's."""
    from obstore.store import S3Store

    asked = {key: text for key in _S3_CLIENT_OPTIONS if (text := os.getenv(f"AWS_{key.upper()}"))}
    options["client_options"] = _S3_PATIENCE | asked | options.get("client_options", {})
    # As in AWS's own tools, keys in the environment come before a profile.
    if (profile := os.environ.get("AWS_PROFILE")) and not os.environ.get("AWS_ACCESS_KEY_ID"):
        options = _profile_options(profile) | options
    return S3Store.from_url(url, **options)


def _profile_options(profile: str) -> dict[str, Any]:
    """obstore reads no profile, so boto3 does."""
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
        from obstore.auth.boto3 import Boto3CredentialProvider
    except ImportError:
        raise SeqbenchError("AWS_PROFILE needs boto3: run `pip install boto3`") from None
    try:
        session = boto3.Session(profile_name=profile, region_name=os.environ.get("AWS_REGION"))
        if session.get_credentials() is None:
            raise SeqbenchError(f"AWS_PROFILE: the profile '{profile}' has no credentials")
        # boto3 renews a token 10 minutes before its end at the latest.
        provider = Boto3CredentialProvider(session, ttl=timedelta(minutes=10))
        provider()  # A login that has ended is named now, not in the middle of a run.
        endpoint = session.client("s3").meta.endpoint_url
    except (BotoCoreError, ClientError) as error:
        raise SeqbenchError(f"AWS_PROFILE: cannot use the profile '{profile}': {error}") from None
    # obstore finds AWS's own address itself, and so still heeds its variable AWS_ENDPOINT.
    own_server = {} if endpoint.endswith(".amazonaws.com") else {"endpoint": endpoint}
    return {"credential_provider": provider, **own_server}


def bundled(name: Literal["sql", "dags"]) -> Path:
    """A folder that a wheel carries inside the package and a checkout keeps beside it."""
    package = Path(__file__).parent
    inside = package / "_bundled" / name
    return inside if inside.exists() else package.parent / name
