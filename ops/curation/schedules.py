"""When a collection is next due to be re-clustered."""

from datetime import datetime

from cronsim import CronSim

from covey.ops.settings import validated
from covey.ops.store.collection import Collection
from covey.ops.store.versions import now


def set_schedule(collection: Collection, **changes: object) -> None:
    """Change `schedule` or `watch`. Neither shapes a result, so this need not wait for a run."""
    with collection.changing_state() as state:
        assert collection.settings
        collection.store_settings(validated({**collection.settings.model_dump(), **changes}))
        state["schedule_from"] = now()


def next_run(collection: Collection) -> datetime | None:
    """The first cron time since the last run began. It is past if the daemon was off."""
    settings = collection.settings
    if settings is None or settings.schedule is None:
        return None
    since = datetime.fromisoformat(collection.state.get("schedule_from", now()))
    # On the wall clock, so that 03:00 stays 03:00 when summer time begins.
    due = next(CronSim(settings.schedule, since.astimezone().replace(tzinfo=None)), None)
    return due and due.astimezone()
