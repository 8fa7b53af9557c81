"""One run's hold on its collection: its lock, its settings, its MLflow run, and how it ends."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import dagster as dg
from dagster._core.events import EngineEventData

from covey.assets.dead_runs import claimed
from covey.assets.partitions import PARTITION_TAG
from covey.ops.errors import InputError, first_line
from covey.ops.settings import MODEL_NAMES, Settings, flattened
from covey.ops.store.collection import Collection
from covey.ops.store.home import migrate
from covey.ops.store.versions import now

if TYPE_CHECKING:
    from covey.assets.tracking import Tracking
    from covey.ops.encoders.machine import Machine

DEFAULT_NAME_TAG = "covey/default_name"
HELD_BACK_TAG = "covey/held_back"
FOLLOWS_TAG = "covey/follows_held_back"
SETTINGS_MESSAGE = "This run's settings. They are stored only if it publishes."
CANCELLED = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)
INTERRUPTIONS = (KeyboardInterrupt, dg.DagsterExecutionInterruptedError)


@dataclass
class CollectionRun:
    instance: dg.DagsterInstance
    dagster_run: dg.DagsterRun
    log: dg.DagsterLogManager
    collection: Collection
    settings: Settings
    changes: dict[str, Any]  # The settings that this run was given.
    tracking: Tracking
    retrain: bool
    allow_shrink: bool
    error: BaseException | None = None
    _before_publishing: tuple[int | None, Settings | None] | None = None
    _warnings: set[str] = field(default_factory=set)

    @classmethod
    @contextmanager
    def opened(
        cls, context: dg.InitResourceContext, changes: dict[str, Any], **flags: bool
    ) -> Iterator[CollectionRun]:
        from covey.assets.tracking import Tracking
        from covey.ops.stages.start import refuse_other_source, sole_use

        instance, dagster_run, log = context.instance, context.run, context.log
        assert instance and dagster_run and log
        if PARTITION_TAG not in dagster_run.tags:
            raise InputError("Choose one partition, or add one: its key is the collection's name.")
        collection, outer_error = Collection(dagster_run.tags[PARTITION_TAG]), sys.exception()
        with (
            _cancelled_if_interrupted(instance, dagster_run),
            sole_use(collection, log.warning),
            claimed(instance, collection, dagster_run.run_id),
        ):
            migrate()
            settings = _settings_of(instance, dagster_run, collection, changes, log)
            if DEFAULT_NAME_TAG in dagster_run.tags:  # Another run may have taken it meanwhile.
                refuse_other_source(collection, settings.source)
            if collection.settings and _selects_clusters(dagster_run):
                with collection.changing_state() as state:
                    state.schedule_from = now()  # Even if the run fails: no storm of retries.
            tracking = Tracking(collection.name, dagster_run.run_id, dagster_run.job_name)
            run = cls(
                instance,
                dagster_run,
                log,
                collection,
                settings,
                changes,
                tracking,
                retrain=flags["retrain"],
                allow_shrink=flags["allow_shrink"],
            )
            try:
                yield run
            finally:
                # An interruption between two steps reaches no asset, and shows only here.
                run._end(None if sys.exception() is outer_error else sys.exception())

    @cached_property
    def machine(self) -> Machine:
        from covey.ops.distributed.machines import machine_for

        return machine_for(self.settings)

    @property
    def follows_held_back(self) -> bool:
        return FOLLOWS_TAG in self.dagster_run.tags

    @property
    def _left_to_others(self) -> set[str]:
        """`covey schedule` does not wait for runs, so what it has set meanwhile must stand."""
        return {"schedule", "watch"} - self.changes.keys()

    def settings_after(self, used: Mapping[str, Any]) -> Settings:
        """The run's settings, overruled by those that earlier stages `used`."""
        own = flattened(self.settings.model_dump())
        for name in flattened(self.changes).keys() & used:
            if own.get(name, {}) != used[name]:
                self._warn(
                    f"{name} has no effect on the assets selected: their inputs were made with "
                    f"{name}={used[name]}. Select the asset that reads it too."
                )
        return self.settings.updated(used)

    def warn_if_not_stored(self, names: Iterable[str], reason: str) -> None:
        """For those of `names` to which this run was asked to give another value."""
        if stored := self.collection.settings:
            for name in sorted(self.changes.keys() & names):
                if getattr(self.settings, name) != getattr(stored, name):
                    self._warn(f"{name} is not stored: {reason}.")

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self.log.warning(text)

    @contextmanager
    def publishing(self, used: Mapping[str, Any]) -> Iterator[Settings]:
        """Yields the settings of the result, and stores them once the block has published it."""
        collection = self.collection
        with collection.edit_lock:
            self.stop_if_cancelled()
            stored, settings = collection.settings, self.settings_after(used)
            if stored:
                settings = settings.updated(stored.model_dump(include=self._left_to_others))
                if "method" not in used:  # A placement, which no setting but its source shapes.
                    self.warn_if_not_stored(MODEL_NAMES, "it has no effect on a placement")
                    shaping = stored.model_dump(include=MODEL_NAMES)
                    settings = settings.model_copy(update=shaping)
            self._before_publishing = collection.state.published, stored
            yield settings
            collection.store_settings(settings)
            with collection.changing_state() as state:
                if settings.schedule != (stored and stored.schedule):
                    state.schedule_from = now()

    def stop_if_cancelled(self) -> None:
        """The signal that cancels a run can be late, or lost."""
        if _is_cancelled(self.instance, self.dagster_run):
            raise dg.DagsterExecutionInterruptedError

    def _end(self, late_error: BaseException | None) -> None:
        error = late_error if isinstance(late_error, INTERRUPTIONS) else self.error or late_error
        cause = first_line(error) if error else self._step_failure()
        if cause is None:
            self.tracking.close("FINISHED")
        elif isinstance(error, INTERRUPTIONS) or _is_cancelled(self.instance, self.dagster_run):
            _cancel(self.instance, self.dagster_run)
            self._withdraw()
            self.tracking.close("KILLED", "It was cancelled.")
        else:
            self.tracking.close("FAILED", cause)

    def _step_failure(self) -> str | None:
        """One that no asset here saw: in loading an input, or in another process of the run."""
        failures = self.instance.all_logs(self.dagster_run.run_id, dg.DagsterEventType.STEP_FAILURE)
        return f"{failures[0].step_key} failed." if failures else None

    def _withdraw(self) -> None:
        """A run can be cancelled after it has published, while it draws its report."""
        from covey.assets.announcing import announce
        from covey.assets.registry import drop_models_of_lost_versions
        from covey.ops.curation.upkeep import withdraw

        before = self._before_publishing
        if before and withdraw(self.collection, *before, kept=self._left_to_others):
            announce(self.collection, self.instance)
            drop_models_of_lost_versions(self.collection)


def _is_cancelled(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    now = instance.get_run_by_id(run.run_id)
    return now is not None and now.status in CANCELLED


def _cancel(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """Or Dagster takes Ctrl-C for a failure."""
    if not _is_cancelled(instance, run):
        instance.report_run_canceling(run)


@contextmanager
def _cancelled_if_interrupted(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[None]:
    """Before any step too, as while the run waits for its turn."""
    try:
        yield
    except INTERRUPTIONS:
        _cancel(instance, run)
        raise


def _selects_clusters(run: dg.DagsterRun) -> bool:
    if run.asset_selection:
        return any(key.path[-1] == "clusters" for key in run.asset_selection)
    return not run.job_name.endswith("place")


def _settings_of(
    instance: dg.DagsterInstance,
    run: dg.DagsterRun,
    collection: Collection,
    changes: dict[str, Any],
    log: dg.DagsterLogManager,
) -> Settings:
    """A re-execution starts from the settings of its parent, whatever has been stored since."""
    from covey.ops.stages.start import idle_settings, updated_settings

    if own := _recorded_settings(instance, run.run_id):  # By another process of this run.
        return own
    base = _recorded_settings(instance, run.parent_run_id) or collection.settings
    if base is None and not changes.get("source"):  # A new collection, built an asset at a time.
        others = instance.get_run_ids(
            dg.RunsFilter(tags={PARTITION_TAG: collection.name}), limit=20
        )
        base = next(filter(None, (_recorded_settings(instance, other) for other in others)), None)
    settings = updated_settings(base, changes)
    recorded = EngineEventData({"settings": settings.model_dump()})
    instance.report_engine_event(SETTINGS_MESSAGE, run, recorded)
    for warning in idle_settings(settings, changes) if changes else ():  # It opens the source.
        log.warning(warning)
    return settings


def _recorded_settings(instance: dg.DagsterInstance, run_id: str | None) -> Settings | None:
    for entry in instance.all_logs(run_id, dg.DagsterEventType.ENGINE_EVENT) if run_id else []:
        event = entry.get_dagster_event()
        if event.message == SETTINGS_MESSAGE:
            return Settings.model_validate(event.engine_event_data.metadata["settings"].value)
    return None
