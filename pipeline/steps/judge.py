"""Makes the comparisons that the gate's verdicts wait for, on this date and on any other."""

from datetime import UTC, datetime

from pipeline.data.candidates import marked_like
from pipeline.data.ranking import Ranking
from pipeline.data.split_files import SplitFiles
from pipeline.definition.metric_loading import load_metric
from pipeline.errors import DamagedError, UnavailableError, reason
from pipeline.evaluation.gaps import Exam
from pipeline.evaluation.ranking_files import read_ranking
from pipeline.ledger.facts import Comparison, Gap
from pipeline.ledger.gate import Question
from pipeline.metrics import metric_name
from pipeline.steps.job import Job
from pipeline.steps.stored import package_of, results_of
from pipeline.store.outputs import Output
from pipeline.store.result import FOR_LISTS, Result


def judge(job: Job, recorded: Output) -> Output:
    again = [
        judgement.question
        for standing in job.ledger.state().standings.values()
        if (edition := standing.editions.get(job.as_of))
        and (judged := standing.judged.get(edition.last.id))
        for judgement in judged.models.values()
        if judgement.question and judgement.state == "failed"
    ]
    settle(job, again)
    return job.note("judge", splits=recorded.info["splits"])


def settle(job: Job, first: list[Question] | None = None) -> None:
    """A verdict changes what the next date is held to, so there may be several turns."""
    questions = first or _open_questions(job)
    while questions:
        distinct = {(one.subject.id, one.accepted.id, one.metric): one for one in questions}
        job.ledger.append([_answer(job, question) for question in distinct.values()])
        questions = _open_questions(job)


def _open_questions(job: Job) -> list[Question]:
    return [one for standing in job.ledger.state().standings.values() for one in standing.questions]


def _answer(job: Job, question: Question) -> Comparison:
    made = Comparison(
        at=datetime.now(UTC),
        subject=question.subject.id,
        accepted=question.accepted.id,
        wanted=question.metric,
    )
    today = results_of(job, question.subject.records)
    accepted = results_of(job, question.accepted.records)
    try:
        if today and accepted:
            return made.model_copy(update=_compare(job, question, today, accepted))
    except UnavailableError:
        raise
    except Exception as error:
        if isinstance(error, DamagedError) and question.subject.as_of == job.as_of:
            own = {output.ref for result in today for output in result.sources.values()}
            if error.ref in own:  # This run makes it again.
                raise
        # The model then fails, and the next run of its date tries again.
        return made.model_copy(update={"error": reason(error)})
    return made


def _compare(
    job: Job, question: Question, today: list[Result], accepted: list[Result]
) -> dict[str, object]:
    from pipeline.steps.pack import answers

    wanted = metric_name(question.metric)
    is_shared = all(wanted in result.metrics["test"] for result in (*today, *accepted))
    metric = load_metric(question.metric, job.benchmark.folder)
    if not (is_shared or metric.has_cutoff):
        wanted, metric = marked_like(FOR_LISTS, wanted), load_metric(FOR_LISTS)
    files, earlier = (SplitFiles(side[0].sources["split"]) for side in (today, accepted))
    exam, length = Exam(files, metric), max(metric.cutoff, 1)
    queries, ours = files.split.queries["test"], _rankings(today)
    theirs = [answers(job, package_of(job, one), files, queries, length) for one in accepted]
    weights = exam.without_targets_of(earlier).gap(ours, theirs)
    collapse = None
    if lead := Exam(earlier, metric).lead(_rankings(accepted), _pop(job, earlier, length)):
        collapse = exam.gap(ours, [_pop(job, files, length)], keeping=1 - lead / 2)
    return {
        "metric": wanted,
        "weights": weights and Gap.model_validate(weights),
        "pop": collapse and Gap.model_validate(collapse),
    }


def _rankings(results: list[Result]) -> list[Ranking]:
    return [ranking for one in results if (ranking := read_ranking(one.answers, "test"))]


def _pop(job: Job, files: SplitFiles, length: int) -> Ranking:
    import torch

    from pipeline.models.pop import Pop
    from pipeline.steps.fitting.costs import measured_device
    from pipeline.training import loop, ranker
    from pipeline.training.events import Events

    split = files.split
    items = split.task.items - split.task.new_items
    counts = {"counts": torch.tensor(split.item_counts("test")[:items])}
    with measured_device(job.settings, {}) as device:
        model = loop.build(Pop, Pop.Settings(), split.task, counts, device)
        events = Events(split.log, split.task, device)
        return ranker.rank(model, events, split.queries["test"], length)
