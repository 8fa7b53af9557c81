"""How often covey is right, from fair samples that a person has answered."""

from contextlib import suppress

import numpy as np
import pandas as pd

from covey.ops.curation.answers import Answers
from covey.ops.curation.log_entry import Check, Correction
from covey.ops.errors import InputError
from covey.ops.store.collection import Collection
from covey.ops.store.files import Damaged, read_json, write_json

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
    rows = []
    for entry, check in entries:
        for image, guess in check.guesses.items():
            is_right = guess == entry.names.get(entry.answers[image])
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


def latest_check(answers: Answers) -> list[tuple[Correction, Check]]:
    """The last answers to fair samples that no other teaching, and no new model, came between."""
    found: list[tuple[Correction, Check]] = []
    for entry in reversed(answers.log.in_force().values()):
        if entry.check and (not found or entry.check.model == found[0][1].model):
            found.append((entry, entry.check))
        elif found and entry.kind not in ("exclude", "include", "apart"):
            break
    return found


def _estimate(are_right: pd.Series, decided: float) -> dict[str, float]:
    """Wilson's interval. Images that a person had placed were not drawn, and count as right."""
    count, share = len(are_right), are_right.mean()
    middle = (share + Z_95**2 / (2 * count)) / (1 + Z_95**2 / count)
    reach = Z_95 * np.sqrt(share * (1 - share) * count + Z_95**2 / 4) / (count + Z_95**2)
    shares = {"estimate": share, "low": middle - reach, "high": middle + reach}
    overall = {name: round(decided + (1 - decided) * value, 4) for name, value in shares.items()}
    return {**overall, "answers": count}


def _draws(collection: Collection) -> tuple[int, list[list[str]]]:
    with suppress(Damaged):
        if stored := read_json(collection.path / DRAWS_FILE):
            return stored["number"], stored["draws"]
    return 0, []
