"""Classes in words, questions and answers, through a real collection."""

import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest

import covey
from covey.assets.mlflow_client import tracking_uri
from covey.ops.curation import edits
from covey.ops.curation.accuracy import measure
from covey.ops.curation.answers import Answers
from covey.ops.curation.classes import class_ids
from covey.ops.curation.late_corrections import clusters_to_keep
from covey.ops.curation.questions import ask
from covey.pipelines.launch import launch
from tests import worded
from tests.samples import write_vectors
from tests.worded import SIZES, by_word, worded_table

things, worded_home = worded.things, worded.worded_home

EACH_ITS_OWN = {word: word for word in SIZES}


def shown(curator, column="cluster_name"):
    return by_word(curator.assignments, column)


def answer(curator, **names):
    """For each word, its first image that nobody has placed."""
    table = curator.assignments.query("decided_by == 'model'")
    first = {word: table["image_id"][table["path"].str.startswith(word)].iloc[0] for word in names}
    return edits.answer(curator.collection, {first[word]: name for word, name in names.items()})


def truth(table):
    return table["path"].str.partition("/")[0]


def champion(table):
    mlflow.set_tracking_uri(tracking_uri())
    try:
        return mlflow.pyfunc.load_model("models:/covey-things@champion").predict(table)
    finally:
        mlflow.set_tracking_uri(None)


def test_one_answer_takes_its_like_along_and_no_others(things):
    before = things.assignments
    answer(things, zebra="striped")
    table = things.assignments
    assert shown(things) == dict.fromkeys(SIZES) | {"zebra": "striped"}
    assert (table["decided_by"] == "person").sum() == 1
    others = truth(table) != "zebra"
    pd.testing.assert_frame_equal(table[others], before[others])

    edits.undo(things.collection)
    pd.testing.assert_frame_equal(things.assignments, before)
    edits.redo(things.collection)
    pd.testing.assert_frame_equal(things.assignments, table)
    with pytest.raises(covey.InputError, match="no correction to redo"):
        edits.redo(things.collection)


def test_questions_teach_classes_that_outlast_runs_and_reach_the_champion(things, cli, tmp_path):
    file, before = tmp_path / "questions.csv", things.assignments
    cli("ask", "things", "-n", 6, "--out", file)
    questions = pd.read_csv(file)
    assert list(questions) == ["path", "image_id", "guess", "answer"]
    assert set(truth(questions)) == set(SIZES)
    questions.assign(answer=truth(questions)).to_csv(file, index=False)
    assert "not taken" in cli("ask", "things", "--out", file, status=2).err
    assert "Took 6 answers" in cli("answer", "things", file).out
    assert shown(things) == EACH_ITS_OWN
    cli("ask", "things", "--out", file)
    assert not set(pd.read_csv(file)["path"]) & set(questions["path"])

    new = worded_table({"pizza": 4, "violin": 4}, seed=1)
    assert by_word(champion(new), "cluster_name") == {"pizza": "pizza", "violin": "violin"}
    ids = shown(things, "cluster")
    source = write_vectors(tmp_path / "all.parquet", worded_table(SIZES), new)
    for job in ("place", "cluster"):
        launch("things", {"source": str(source)}, job)
        assert (shown(things), shown(things, "cluster")) == (EACH_ITS_OWN, ids)
        assert Answers(things.collection).output.table().equals(Answers(things.collection).table)

    edits.undo(things.collection)
    assert shown(things, "cluster") == by_word(before, "cluster")


@pytest.mark.slow
def test_answers_outlast_another_encoder(home, encoder, tmp_path):
    from covey.ops.encoders.networks import SMALL_CNN, untrained
    from tests.samples import write_photos

    source = write_photos(tmp_path / "photos", each=10)
    covey.run(source, 3, encoder=encoder, method="kmeans", retraining="none")
    photos = covey.Curator("photos")
    answer(photos, red="warm", green="cold", blue="cold")
    shutil.rmtree(home / "vectors")
    untrained(SMALL_CNN, 24).save(tmp_path / "other")
    covey.run(name="photos", encoder=str(tmp_path / "other"))
    assert shown(photos) == {"red": "warm", "green": "cold", "blue": "cold"}
    assert (photos.assignments["decided_by"] == "person").sum() == 3

    edits.rename(photos.collection, "warm", "cold")
    photos.export(tmp_path / "sorted")
    (folder,) = (path for path in (tmp_path / "sorted").iterdir() if path.is_dir())
    assert len(list(folder.iterdir())) == 30


@pytest.mark.slow
def test_words_sort_and_answers_outweigh_them(things, cli, tmp_path):
    (file := tmp_path / "classes.yaml").write_text(
        "Zebra: [a zebra]\nno: a tractor\npizza:\nwhale:"
    )
    cli("run", "--name", "things", "--classes", file)
    in_words = {"zebra": "Zebra", "tractor": "no", "pizza": "pizza"}
    assert {word: shown(things)[word] for word in in_words} == in_words
    new = worded_table({"zebra": 2}, seed=1)
    assert by_word(champion(new), "cluster_name") == {"zebra": "Zebra"}

    answer(things, zebra="NO ", tractor="zebra", pizza="whale", violin=None)
    assert shown(things) == {"zebra": "no", "tractor": "Zebra", "pizza": "whale", "violin": None}
    assert shown(things, "reason")["violin"] == "fits none of the classes"

    edits.undo(things.collection)
    edits.merge(things.collection, ["pizza", "no"])
    assert shown(things)["tractor"] == "pizza"
    assert "no" not in Answers(things.collection).names.values()


def test_classes_can_be_merged_split_renamed_and_moved_into(things):
    collection = things.collection
    answer(things, zebra="animal", tractor="thing", pizza="thing", violin="thing")
    edits.merge(collection, ["thing", "animal"])
    assert set(shown(things).values()) == {"thing"}
    edits.undo(collection)

    new = edits.split(collection, "thing").cluster
    edits.rename(collection, new, "part")
    names = shown(things)
    assert names["zebra"] == "animal"
    assert {names["tractor"], names["pizza"]} == {"thing", "part"}

    image = things.assignments["image_id"].iloc[5]
    edits.move(collection, [image], "part")
    assert things.assignments.iloc[5][["cluster", "decided_by"]].tolist() == [new, "person"]


def test_named_clusters_stand_beside_answers(things):
    ids = shown(things, "cluster")
    for word in ("zebra", "tractor", "pizza"):
        edits.rename(things.collection, ids[word], word)
    answer(things, violin="violin", pizza="pizza")
    assert shown(things) == EACH_ITS_OWN
    assert shown(things, "cluster")["zebra"] == ids["zebra"]


def test_accuracy_counts_guesses_as_they_stood(things):
    collection = things.collection
    answer(things, zebra="zebra", tractor="tractor", pizza="pizza")
    with pytest.raises(covey.InputError, match="--random"):
        things.accuracy()
    table = things.assignments
    sample = ask(Answers(collection), 60, random=True)
    assert not set(ask(Answers(collection), 20)["path"]) & set(sample["path"])
    edits.answer(collection, dict(zip(sample["image_id"], truth(sample), strict=True)))

    measured = measure(Answers(collection)).fillna({"class": "all"}).set_index("class")
    right = (sample["guess"] == truth(sample)).mean()
    assert measured.loc["all", "estimate"] == pytest.approx(3 / 106 + 103 / 106 * right, abs=1e-4)
    assert measured.loc["all", "low"] < (table["cluster_name"] == truth(table)).mean()
    assert measured.loc["all", "high"] < 1
    assert measured["answers"].to_dict() == {"all": 60, **sample["guess"].value_counts()}
    assert measured.loc["zebra", "estimate"] == 1 > measured.loc["pizza", "estimate"]

    answer(things, zebra="zebra")  # Teaching ends that check.
    later = ask(Answers(collection), 5, random=True)
    edits.answer(collection, dict(zip(later["image_id"], truth(later), strict=True)))
    assert measure(Answers(collection)).iloc[0][["estimate", "answers"]].tolist() == [1, 5]


def test_an_excluded_image_has_no_cluster_until_it_is_included(things):
    before = things.assignments
    edits.exclude(things.collection, before["image_id"][:2])
    assert things.assignments["status"][:3].tolist() == ["excluded", "excluded", "clustered"]
    assert not set(ask(Answers(things.collection), 200)["path"]) & set(before["path"][:2])
    edits.include(things.collection, before["image_id"][:2])
    pd.testing.assert_frame_equal(things.assignments, before)


@pytest.mark.slow
def test_any_edits_can_be_undone_and_redone(things):
    collection, random = things.collection, np.random.default_rng(0)
    states = [things.assignments]
    for step in range(24):
        table = states[-1]
        clusters = random.permutation(table["cluster"][table["cluster"] >= 0].unique())
        image, name = random.choice(table["image_id"]), random.choice(["a", "b", "c", None])
        match step % 6:
            case 0:
                edits.move(collection, [image], clusters[0])
            case 1:
                edits.split(collection, table["cluster"][table["cluster"] >= 0].mode()[0])
            case 2:
                edits.merge(collection, clusters[:2])
            case 3:
                edits.rename(collection, clusters[0], f"name {step}")
            case _:
                edits.answer(collection, {image: name})
                assert things.assignments.set_index("image_id")["cluster_name"].fillna("")[
                    image
                ] == (name or "")
        states.append(things.assignments)
    for edit, expected in ((edits.undo, states[-2::-1]), (edits.redo, states[1:])):
        for table in expected:
            edit(collection)
            pd.testing.assert_frame_equal(things.assignments, table)


@pytest.mark.parametrize(
    "text",
    [
        "path,answer\nzebra/0-0.jpg,=a\ntractor/0-0.jpg,007\npizza/0-0.jpg,\n",
        "\ufeffPath;Label;note\r\n./zebra/0-0.jpg;'=a;x\r\ntractor\\0-0.jpg;007 \r\n\r\n",
    ],
)
def test_files_of_answers_as_people_save_them(things, tmp_path, monkeypatch, text):
    monkeypatch.setattr(things, "refresh", lambda: None)
    (file := tmp_path / "answers.csv").write_text(text, newline="")
    assert sorted(things.answer(file).names.values()) == ["007", "=a"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"path": ["zebra/0-0.jpg"], "class": ["a"]}, "columns path and answer"),
        ({"path": ["zebra/0-0.jpg"], "answer": [None]}, "no answer"),
        ({"path": ["zebra/0-0.jpg", "absent.jpg"], "answer": ["a", "b"]}, "no image 'absent.jpg'"),
        ({"path": ["zebra/0-0.jpg"] * 2, "answer": ["a", "b"]}, "also answered"),
    ],
)
def test_bad_answers_change_nothing(things, rows, message):
    with pytest.raises(covey.InputError, match=message):
        things.answer(pd.DataFrame(rows))
    assert not len(Answers(things.collection).log)


def test_the_first_answer_may_be_none_of_these(things):
    answer(things, zebra=None)
    assert shown(things, "status") == dict.fromkeys(SIZES, "clustered") | {"zebra": "unknown"}
    assert len(ask(Answers(things.collection), 5)) == 5


def test_an_answer_during_a_run_keeps_no_image_unknown(things, tmp_path):
    strange = worded_table({"zebra": 3}, seed=1)
    strange["embedding"] = list(np.random.default_rng(0).normal(size=(3, 1152)))
    source = write_vectors(tmp_path / "all.parquet", worded_table(SIZES), strange)
    launch("things", {"source": str(source)}, "place")
    found = Answers(things.collection).found["cluster"]
    assert (found < 0).sum() == 3
    answer(things, pizza="pizza")
    edits.exclude(things.collection, found.index[:1])
    assert clusters_to_keep(Answers(things.collection), found.clip(0), seen=0).empty


def test_a_second_name_changes_no_image(things):
    pizza = shown(things, "cluster")["pizza"]
    answer(things, violin="violin")
    edits.rename(things.collection, pizza, "piza")
    before = things.assignments[["cluster", "confidence"]]
    edits.rename(things.collection, pizza, "pizza")
    pd.testing.assert_frame_equal(things.assignments[list(before)], before)


def test_a_cluster_that_joins_a_class_stays_in_it(things):
    pizza = shown(things, "cluster")["pizza"]
    answer(things, tractor="thing")
    edits.merge(things.collection, ["thing", pizza])
    answer(things, zebra="zebra", violin="violin")
    assert shown(things) == EACH_ITS_OWN | dict.fromkeys(["pizza", "tractor"], "thing")


def test_splitting_a_class_takes_in_no_other_images(things):
    answer(things, violin="violin")
    before = things.assignments
    edits.split(things.collection, "violin")
    others = truth(before) != "violin"
    assert things.assignments["cluster"][others].equals(before["cluster"][others])


def test_classes_in_words_take_the_ids_of_those_that_people_named(things):
    collection = things.collection
    (zebra,) = answer(things, zebra="Zebra").names
    first = class_ids(collection, dict.fromkeys(["zebra", "car"]))
    assert first[0] == zebra

    edits.answer(collection, {things.assignments["image_id"].iloc[50]: "van"})
    edits.rename(collection, zebra, "horse")
    ids = class_ids(collection, dict.fromkeys(["zebra", "car", "horse", "van", "Van"]))
    assert ids[1:3] == [first[1], zebra]
    assert len(set(ids)) == 5
    assert class_ids(collection, dict.fromkeys(["zebra", "car", "horse", "van", "Van"])) == ids


def test_questions_are_replaced_once_their_answers_were_taken(things, cli, tmp_path):
    file = tmp_path / "questions.csv"
    questions = things.ask(3).assign(answer="piza", box="0 0 9 9")
    questions.to_csv(file, index=False)
    edits.answer(things.collection, dict.fromkeys(questions["image_id"], "Piza"))
    edits.undo(things.collection)
    assert "not taken" in cli("ask", "things", "--out", file, status=2).err
    edits.redo(things.collection)
    edits.rename(things.collection, "Piza", "pizza")
    cli("ask", "things", "--out", file)


def test_accuracy_says_when_a_sample_misleads(things, cli, tmp_path):
    def take(table):
        edits.answer(things.collection, dict(zip(table["image_id"], truth(table), strict=True)))

    answer(things, zebra="zebra", tractor="tractor", pizza="pizza")
    sample = things.ask(20, random=True)
    take(sample[:5].assign(path="a slip"))
    assert "15 images" in cli("accuracy", "things").err
    assert things.accuracy()["estimate"][0] < 0.1
    take(sample[:5])
    assert things.accuracy()["estimate"][0] > 0.5
    take(sample[:10])
    take(sample)
    take(sample)
    assert things.accuracy()["answers"][0] == 20
    assert not cli("accuracy", "things").err

    take(pd.concat([things.ask(4, random=True), things.ask(30)]))  # Other teaching came with it.
    assert "changed since" in cli("accuracy", "things").err
    take(things.ask(6, random=True))
    assert things.accuracy()["answers"][0] == 6

    source = write_vectors(tmp_path / "all.parquet", worded_table(SIZES | {"violin": 40}))
    launch("things", {"source": str(source)}, "place")
    assert "changed since" in cli("accuracy", "things").err


def test_a_class_named_with_digits_is_not_taken_for_an_id(things):
    zebras = str(shown(things, "cluster")["zebra"])
    (named,) = answer(things, tractor=zebras).names
    answers = Answers(things.collection)
    with pytest.raises(covey.InputError, match=f"id:{zebras} or id:{named}"):
        answers.find_cluster(zebras)
    assert answers.find_cluster(f"id:{zebras}") == answers.find_cluster(int(zebras)) == int(zebras)
