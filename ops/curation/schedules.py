"""When a collection is next due to be re-clustered."""

from contextlib import suppress
from datetime import datetime

from cronsim import CronSim

from covey.ops.settings import validated
from covey.ops.store.collection import Collection
from covey.ops.store.files import Damaged
from covey.ops.store.versions import now


def set_schedule(collection: Collection, **changes: object) -> None:
    """Change `schedule` or `watch`. Neither shapes a result, so this need not wait for a run."""
    with collection.changing_state() as state:
        assert collection.settings
        collection.store_settings(validated({**collection.settings.model_dump(), **changes}))
        state.schedule_from = now()


def stored_schedules() -> dict[str, str]:
    """The cron expression of each collection that has one, and whose settings can be read."""
    crons = {}
    for collection in Collection.all():
        with suppress(Damaged, OSError):
            if (settings := collection.settings) and settings.schedule:
                crons[collection.name] = settings.schedule
    return crons


def next_run(collection: Collection) -> datetime | None:
    """The first cron time since the last run began. It is past if the daemon was off."""
    settings = collection.settings
    if settings is None or settings.schedule is None:
        return None
    since = datetime.fromisoformat(collection.state.schedule_from or now())
    return cron_time_after(settings.schedule, since)


def cron_time_after(cron: str, moment: datetime) -> datetime | None:
    # On the wall clock, so that 03:00 stays 03:00 when summer time begins.
    due = next(CronSim(cron, moment.astimezone().replace(tzinfo=None)), None)
    return due and due.astimezone()
