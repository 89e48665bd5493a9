"""The tags by which runs and model versions are found again."""

KEY = "seqbench.key"  # What the run was opened for.
CONTENT = "seqbench.content"  # What the run holds. Set last, once all of it is there.
REPORT = "seqbench.report"  # Which summary a parent run holds.
FILES = "seqbench.files"  # A digest of the logged model's files and their sizes.
LINE = "seqbench.line"  # Which entry's figures an `entry` run holds.
RESULT = "seqbench.result"  # One of its latest results.
FIRST_VIEW = "seqbench.view"  # Of an experiment: the view that `seqbench ui` opens.
DESCRIPTION = "mlflow.note.content"
NAME = "mlflow.runName"
SPLIT = "split"
PARENT = "mlflow.parentRunId"
SUPERSEDED = "superseded"


def figure_tag(metric: str) -> str:
    """Holds an entry's mean and interval as text, as MLflow's table cuts a metric's digits off."""
    return f"test {metric}"
