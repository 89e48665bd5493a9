"""Tells a scratch file, or another export, from the data that the champion stems from."""

from pipeline.errors import DamagedError
from pipeline.ledger.facts import Round
from pipeline.ledger.state import derive
from pipeline.steps import snapshots
from pipeline.steps.job import Job
from pipeline.store.names import occasion
from pipeline.store.outputs import Output


def why_other_data(job: Job, new: Round, prepared: Output) -> str | None:
    # As things stood when the run read its files: what came since cannot be in them.
    facts = job.ledger.facts()
    earlier = [fact for fact in facts if fact.kind == "comparison" or fact.at < new.at]
    standing = derive(earlier).standings.get(new.place)
    if not (standing and standing.champion):
        return None
    holder = standing.champion.version
    champion = f"the champion, {holder.model} of {occasion(holder.as_of)}"
    if not holder.is_from(new.folder):
        if new.fault or (new.whole and holder.model not in new.models):
            lacks = "the data" if new.fault else "the entry"
            return f"its file is not in the folder of {champion}, and lacks {lacks}"
    elif new.withdraws or any(
        one.fingerprint == new.fingerprint and not one.other_data
        for one in standing.hearing.feed.rounds
        if one.as_of and new.as_of and one.as_of <= new.as_of
    ):
        return None  # Events were taken out of the same files.
    result = job.store.find(holder.records[0].ref)
    split = job.store.find(result.recipe["refs"]["split"]) if result else None
    if not split or new.fingerprint in (None, holder.fingerprint):
        return None
    try:
        lacking = snapshots.share_lacking(job, prepared, split)
    except DamagedError as error:
        if error.ref != split.ref:
            raise
        return f"the events of {champion}, were damaged and cannot be looked for"
    return f"it lacks {lacking:.0%} of the latest events of {champion}" if lacking > 0.5 else None
