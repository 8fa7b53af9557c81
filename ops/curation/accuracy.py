"""How often covey is right, from fair samples that a person has answered."""

from contextlib import suppress

import numpy as np
import pandas as pd

from covey.ops.curation.answers import Answers
from covey.ops.curation.log_entry import Check, Correction
from covey.ops.errors import InputError
from covey.ops.store.collection import Collection
from covey.ops.store.files import Damaged, read_json, write_json
from covey.ops.wording import counted

DRAWS_FILE = "draws.json"
DRAWS_KEPT, SINGLE_DRAWS_KEPT = 5, 200  # An answer to an older one teaches, but does not measure.
Z_95 = 1.96


def draw(answers: Answers, candidates: pd.Index, count: int) -> pd.Index:
    """A fair sample, which is noted, so that its answers are known for what they are."""
    collection = answers.collection
    with collection.edit_lock:
        number, draws = _draws(collection)
        generator = np.random.default_rng([answers.version.settings.seed, number])
        ids = candidates[generator.permutation(len(candidates))[:count]]
        # A page draws one at a time, and must not push out a file that someone is filling in.
        draws = [ids.tolist(), *draws]
        kept = [some for some in draws if len(some) > 1][:DRAWS_KEPT]
        kept += [some for some in draws if len(some) == 1][:SINGLE_DRAWS_KEPT]
        write_json(collection.path / DRAWS_FILE, {"number": number + 1, "draws": kept})
    return ids


def drawn(collection: Collection) -> set[str]:
    return {image for some in _draws(collection)[1] for image in some}


def check_of(answers: Answers, answered: pd.Index) -> Check | None:
    """For those of the images that were drawn, and that nobody had placed."""
    members = answers.members
    fair = members.loc[answered[answered.isin(drawn(answers.collection))]]
    if (fair := fair[~fair["is_decided"]]).empty:
        return None
    members = members[members["reason"].isna() & ~members["is_excluded"]]
    by_cluster = members.groupby("cluster")["is_decided"].agg(["sum", "size"])
    by_class = by_cluster.groupby(by_cluster.index.map(answers.names)).sum()
    guesses = {
        image: None if cluster < 0 else answers.names.get(cluster, "")
        for image, cluster in fair["cluster"].items()
    }
    shares = by_class["sum"] / by_class["size"]
    return Check(
        model=answers.version.model,
        guesses=guesses,
        decided=members["is_decided"].mean(),
        decided_by_class=shares[shares.index.isin(guesses.values())].to_dict(),
    )


def measure(answers: Answers) -> pd.DataFrame:
    """The share of all images that were in the right class, then that of each class's images.

    Only the latest check counts, since teaching between two checks changes what they measure.
    """
    entries = latest_check(answers)
    if not entries:
        name = answers.collection.name
        raise InputError(
            f"No fair sample of {name} has been answered. Draw one with "
            f"`covey ask {name} --random`, and give it to `covey answer`."
        )
    # A file may be given again, with a slip put right.
    truth = {image: entry.names.get(at) for entry in entries for image, at in entry.answers.items()}
    rows = []
    for check in _checks(entries):
        for image, guess in check.guesses.items():
            is_right = guess == truth[image]
            rows.append((guess, is_right, check.decided, check.decided_by_class.get(guess or "")))
    sample = pd.DataFrame(rows, columns=["guess", "is_right", "decided", "decided_in_class"])
    by_class = sample[sample["guess"].fillna("") != ""].groupby("guess")
    table = pd.DataFrame(
        [
            _estimate(sample["is_right"], sample["decided"].mean()),
            *(_estimate(some["is_right"], some["decided_in_class"].mean()) for _, some in by_class),
        ]
    )
    table.insert(0, "class", pd.Series([None, *by_class.groups], dtype="str"))
    return table


def latest_check(answers: Answers) -> list[Correction]:
    """The last answers to fair samples that no other teaching, and no new model, came between."""
    entries, found, model = _shaping(answers), list[Correction](), None
    measured = _measured(entries)
    for entry in reversed(entries):
        teaches = _teaches_more(entry, measured)
        if model is not None and (teaches or (entry.check and entry.check.model != model)):
            break
        if teaches:
            found.clear()
        if entry.check or not teaches:
            found.append(entry)
        if entry.check:
            model = entry.check.model
    return [] if model is None else found[::-1]


def caveats(answers: Answers) -> list[str]:
    """Why the figures of `measure` may not be those of the collection as it is."""
    entries, shaping, found = latest_check(answers), _shaping(answers), []
    last = _checks(entries)[-1]
    # A sample that was given up may share a few images with the one that was answered.
    sample = max(
        _draws(answers.collection)[1],
        key=lambda some: (len(last.guesses.keys() & some), -len(some)),
        default=[],
    )
    is_left = answers.members.index.isin(sample if last.guesses.keys() & sample else [])
    if left := int((is_left & ~answers.members["is_decided"]).sum()):
        found.append(
            f"The sample has {counted(left, 'image')} with no answer. "
            "Answer every row, also where the guess is right, or the estimate is unfair."
        )
    position = max(at for at, entry in answers.log.in_force().items() if entry.check)
    if (
        position < answers.version.corrections
        or last.model != answers.version.model
        or entries[-1] is not shaping[-1]
        or _teaches_more(entries[-1], _measured(shaping))
    ):
        found.append(
            "The collection has changed since this sample. Draw another to measure it as it is."
        )
    return found


def _shaping(answers: Answers) -> list[Correction]:
    entries = answers.log.in_force().values()
    return [entry for entry in entries if entry.kind not in ("exclude", "include", "apart")]


def _checks(entries: list[Correction]) -> list[Check]:
    return [entry.check for entry in entries if entry.check]


def _measured(entries: list[Correction]) -> set[str]:
    return {image for check in _checks(entries) for image in check.guesses}


def _teaches_more(entry: Correction, measured: set[str]) -> bool:
    return entry.kind != "answer" or not measured.issuperset(entry.answers)


def _estimate(are_right: pd.Series, decided: float) -> dict[str, float]:
    """Wilson's interval. Images that a person had placed were not drawn, and count as right."""
    count, share = len(are_right), are_right.mean()
    middle = (share + Z_95**2 / (2 * count)) / (1 + Z_95**2 / count)
    reach = Z_95 * np.sqrt(share * (1 - share) * count + Z_95**2 / 4) / (count + Z_95**2)
    shares = {"estimate": share, "low": max(0, middle - reach), "high": middle + reach}
    overall = {name: round(decided + (1 - decided) * value, 4) for name, value in shares.items()}
    return {**overall, "answers": count}


def _draws(collection: Collection) -> tuple[int, list[list[str]]]:
    with suppress(Damaged):
        if stored := read_json(collection.path / DRAWS_FILE):
            return stored["number"], stored["draws"]
    return 0, []
