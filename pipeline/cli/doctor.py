"""`seqbench doctor`."""

from pipeline.cli._options import Models, names


def command(models: Models = None) -> None:
    """Check the store, MLflow, and each model on this machine's device."""
    from pipeline.api.checkups import doctor
    from pipeline.cli._failures import exit_if_any

    done = doctor(names(models))
    exit_if_any(done.failures)
    print(f"All {len(done.found)} checks passed.")
