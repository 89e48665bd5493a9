"""Where things live and which hardware to use: all that is not part of a benchmark."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, NonNegativeFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    from obstore.store import S3Store

Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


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
    checkpoint_seconds: NonNegativeFloat = 60
    mlflow_url: str | None = None  # Where a browser finds MLflow, if not at the tracking URI.
    # Under a scheduler:
    gpu_queue: str = "gpu"
    gpu_pool: str = "default_pool"
    gpus: str | None = None  # CUDA devices that tasks take turns on, such as "0,1".
    retry_seconds: PositiveInt = 30
    watch_seconds: PositiveInt = 300


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problems = (f"SEQBENCH_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise SeqbenchError("\n".join(problems)) from None


def s3_store(url: str, **options: Any) -> "S3Store":
    """Opens `s3://bucket` or a folder in it. `options` are obstore's."""
    from obstore.store import S3Store

    # obstore's `timeout` covers a whole body, however large. Only silence is a fault.
    patience = {"timeout": "1d", "read_timeout": "30s"}
    options["client_options"] = patience | options.get("client_options", {})
    return S3Store.from_url(url, **options)


def bundled(name: Literal["sql", "dags"]) -> Path:
    """A folder that a wheel carries inside the package and a checkout keeps beside it."""
    package = Path(__file__).parent
    inside = package / "_bundled" / name
    return inside if inside.exists() else package.parent / name
