"""`covey ask`, `covey answer` and `covey accuracy`."""

from contextlib import suppress

from covey.cli.printing import print_table, say, warn
from covey.curator import Curator
from covey.ops.class_list import loosely
from covey.ops.curation.accuracy import caveats
from covey.ops.curation.answer_files import answers_by_image, read_answers
from covey.ops.curation.answers import Answers
from covey.ops.errors import InputError
from covey.ops.export.earlier import require_earlier_table
from covey.ops.export.tables import table_target, write_table
from covey.ops.export.uploads import Target, as_local
from covey.ops.images.columns import PLACE_COLUMNS
from covey.ops.wording import counted, counts

QUESTION_COLUMNS = ["path", "image_id", "guess", "answer"]


def ask_command(name: str, out: str, n: int | None = None, random: bool = False) -> None:
    curator = Curator(name)
    target = table_target(out, curator.settings.source)
    _require_no_lost_answers(Answers(curator.collection), target)
    questions = curator.ask(n, random=random)
    write_table(questions, target)
    say(f"Wrote {counted(len(questions), 'question')} to {target}")
    rows = "every row, also where the guess is right," if random else "the answers,"
    say(f"Fill in {rows} then run: covey answer {name} {out}")


def answer_command(name: str, file: str) -> None:
    curator = Curator(name)
    known = set(Answers(curator.collection).names.values())
    correction = curator.answer(file)
    say(f"Took {counted(len(correction.answers), 'answer')}. Now {counts(curator.assignments)}.")
    if new := [name for name in correction.names.values() if name not in known]:
        say(f"New classes: {', '.join(new)}")


def accuracy_command(name: str, out: str | None = None) -> None:
    curator = Curator(name)
    table = curator.accuracy()
    if out is not None:
        require_earlier_table(target := table_target(out, curator.settings.source))
        write_table(table, target)
    rows = [
        [title, f"{estimate:.1%}", f"{low:.1%} to {high:.1%}", count]
        for title, estimate, low, high, count in table.fillna({"class": "(all)"}).to_numpy()
    ]
    print_table([["CLASS", "RIGHT", "95% INTERVAL", "ANSWERS"], *rows])
    for caveat in caveats(Answers(curator.collection)):
        warn(caveat)


def _require_no_lost_answers(answers: Answers, target: Target) -> None:
    """A file of questions may be replaced once covey has every answer that is written in it."""
    table = None
    with suppress(InputError), as_local(target) as file:
        table = read_answers(file)
    if table is None or [name for name in table if name not in PLACE_COLUMNS] != QUESTION_COLUMNS:
        return require_earlier_table(target)
    # As they were given: a later move, merge or new name is no reason to give them again.
    taken = {
        (image, loosely(entry.names.get(cluster, "")))
        for entry in answers.log.in_force().values()
        for image, cluster in entry.answers.items()
    }
    for image, name in answers_by_image(answers, table, file.parent).items():
        if (image, loosely(name or "")) not in taken:
            raise InputError(
                f"{target} holds answers that covey has not taken. "
                f"Run `covey answer {answers.collection.name}` on it, or give --out another file."
            )
    return None
