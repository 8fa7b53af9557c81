"""What the corrections still in force add up to."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from covey.ops.curation.log_entry import Correction


@dataclass
class Decisions:
    names: dict[int, str] = field(default_factory=dict)
    # What any clustering must obey.
    pins: dict[str, int] = field(default_factory=dict)  # Moved images and their clusters.
    shaped: set[int] = field(default_factory=set)  # Clusters that were merged or split.
    members: dict[str, int] = field(default_factory=dict)  # Some of those, and of named clusters.
    # What teaches the classes that are laid over it.
    answers: dict[str, int] = field(default_factory=dict)
    moved: set[str] = field(default_factory=set)  # The answers that were given as moves.
    examples: dict[str, int] = field(default_factory=dict)
    named_as_found: set[int] = field(default_factory=set)
    origins: dict[int, set[int]] = field(default_factory=dict)  # By merged or split cluster.
    # What changes no cluster.
    excluded: set[str] = field(default_factory=set)
    apart: set[tuple[int, int]] = field(default_factory=set)

    @classmethod
    def of(cls, entries: Iterable[Correction]) -> Decisions:
        decisions = cls()
        for entry in entries:
            decisions._add(entry)
        return decisions

    def after(self, entry: Correction) -> Decisions:
        decisions = Decisions(**{name: part.copy() for name, part in vars(self).items()})
        decisions._add(entry)
        return decisions

    @property
    def teaching(self) -> dict[str, int]:
        return self.examples | self.answers

    def heirs_of(self, cluster: int) -> list[int]:
        """The clusters that merges and splits have made of one."""
        heirs = [heir for heir, origins in self.origins.items() if cluster in origins]
        return heirs if cluster in self.origins else [cluster, *heirs]

    def _add(self, entry: Correction) -> None:
        for cluster, name in entry.names.items():
            self.names.setdefault(cluster, name)
        self.examples |= entry.examples
        if entry.kind in ("rename", "merge", "split"):
            home = entry.sources[0] if entry.kind == "split" else entry.cluster
            self.members |= dict.fromkeys(entry.staying, home)
            self.members |= dict.fromkeys(entry.before, entry.cluster)
        match entry.kind:
            case "rename":
                self._rename(entry)
            case "move" | "answer":
                self._place(entry)
            case "split":
                self._split(entry)
            case "merge":
                self._merge(entry)
            case "exclude":
                self.excluded.update(entry.before)
            case "include":
                self.excluded.difference_update(entry.before)
            case "apart":
                low, high = sorted((entry.cluster, *entry.sources))
                self.apart.add((low, high))

    def _rename(self, entry: Correction) -> None:
        if not entry.name:
            self.names.pop(entry.cluster, None)
            self.named_as_found.discard(entry.cluster)
            return
        self.names[entry.cluster] = entry.name
        if entry.cluster not in self.teaching.values():  # A class only changes its name.
            self.named_as_found.add(entry.cluster)

    def _place(self, entry: Correction) -> None:
        for image in entry.before:
            if entry.answers:
                self.answers[image] = entry.answers[image]
            else:
                self.answers.pop(image, None)
                self.examples.pop(image, None)
                self.pins[image] = entry.cluster
            if entry.kind == "move":
                self.moved.add(image)
            else:
                self.moved.discard(image)

    def _split(self, entry: Correction) -> None:
        (source,) = entry.sources
        self.shaped |= {entry.cluster, source}
        self.origins[entry.cluster] = self.origins.get(source, {source})
        for places in (self.pins, self.answers, self.examples):
            places |= dict.fromkeys(entry.before.keys() & places, entry.cluster)

    def _merge(self, entry: Correction) -> None:
        self.shaped = self.shaped - set(entry.sources) | {entry.cluster}
        for places in (self.pins, self.members, self.answers, self.examples):
            places |= {image: entry.cluster for image, at in places.items() if at in entry.sources}
        merged = (entry.cluster, *entry.sources)
        origins = {origin for one in merged for origin in self.origins.get(one, {one})}
        self.origins |= {source: set() for source in entry.sources} | {entry.cluster: origins}
        # A cluster that joins a class is as good as named.
        if self.named_as_found.union(self.teaching.values()).intersection(merged):
            self.named_as_found = self.named_as_found - set(entry.sources) | {entry.cluster}
        for source in entry.sources:
            if (name := self.names.pop(source, "")) and not self.names.get(entry.cluster):
                self.names[entry.cluster] = name
