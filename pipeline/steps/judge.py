"""Makes the comparisons that the gate's verdicts wait for, on this date and on any other."""

from datetime import UTC, datetime

from pipeline.errors import DamagedError, UnavailableError, reason
from pipeline.ledger.facts import Comparison
from pipeline.ledger.judgement import Question
from pipeline.steps.job import Job
from pipeline.steps.stored import results_of
from pipeline.store.outputs import Output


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
    from pipeline.steps.comparing import compare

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
            return made.model_copy(update=compare(job, question, today, accepted))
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
