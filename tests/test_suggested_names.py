import re

import mlflow
import numpy as np
import pandas as pd
import pytest

import covey
from covey.assets.mlflow_client import tracking_uri
from covey.ops.clustering.space import unit
from covey.ops.curation import edits
from covey.ops.curation.meanings import meanings_of, updated_meanings
from covey.ops.curation.naming import suggest_names
from covey.ops.encoders.vocabulary import BUILT_IN, Vocabulary, as_codes, built_in_vocabulary
from covey.ops.joined import MEANING
from covey.ops.settings import validated
from covey.pipelines.launch import launch
from tests import worded
from tests.samples import vector_table, write_vectors
from tests.worded import SIZES, by_word, meaning_of, worded_table

things, worded_home = worded.things, worded.worded_home

NAMED = {"zebra": "zebra", "tractor": "tractor", "pizza": "pizza", "violin": "pizza"}


def test_names_follow_a_split_a_merge_and_a_large_move(things):
    collection, ids = things.collection, by_word(things.assignments, "cluster")
    assert by_word(things.assignments) == NAMED

    violins = edits.split(collection, ids["pizza"]).cluster
    assert by_word(things.assignments) == NAMED | {"violin": "violin"}

    edits.merge(collection, [violins, ids["zebra"]])  # The smaller one's id stays.
    assert by_word(things.assignments) == NAMED | {"violin": "zebra"}

    edits.undo(collection)
    table = things.assignments
    edits.move(collection, table["image_id"][table["path"].str.startswith("tractor")], violins)
    assert by_word(things.assignments) == NAMED | {"violin": "tractor"}


@pytest.mark.parametrize("seed", range(5))
def test_whole_clusters_hand_on_their_meanings_without_their_vectors(seed):
    rng = np.random.default_rng(seed)
    before = rng.choice(8, 600, p=rng.dirichlet(np.full(8, 3)))
    words = rng.choice(built_in_vocabulary().vectors, 8)
    vectors = np.hstack([unit(rng.normal(size=(600, MEANING.start))), words[before]])
    after = rng.choice([-1, 0, 3, 11, 40], 8)[before]
    inherited = updated_meanings(
        meanings_of(vectors, before), None, pd.Series(before), pd.Series(after)
    )
    measured = meanings_of(vectors[after >= 0], after[after >= 0])
    assert inherited.keys() == measured.keys() != set()
    for cluster, meaning in measured.items():
        np.testing.assert_allclose(inherited[cluster], meaning, atol=1e-3)


@pytest.mark.slow
def test_placed_images_and_the_registered_model_have_the_names(things, tmp_path):
    things.split(by_word(things.assignments, "cluster")["pizza"])
    new = worded_table({"zebra": 3, "violin": 3}, seed=1)
    mlflow.set_tracking_uri(tracking_uri())
    try:
        served = mlflow.pyfunc.load_model("models:/covey-things@champion").predict(new)
    finally:
        mlflow.set_tracking_uri(None)
    assigned = things.assign(write_vectors(tmp_path / "new.parquet", new))
    source = write_vectors(tmp_path / "all.parquet", worded_table(SIZES), new)
    launch("things", {"source": str(source)}, "place")

    for table in (served, assigned, things.assignments.tail(6)):
        placed = table[table["status"] == "clustered"]
        assert by_word(placed) == {"zebra": "zebra", "violin": "violin"}


@pytest.mark.slow
def test_a_list_of_ones_own_renames_without_clustering_again(things, cli, tmp_path):
    before = things.assignments
    (words := tmp_path / "words.txt").write_text("farm machine\r\n\nstriped horse\nteapot\n")

    printed = cli("run", "--name", "things", "--vocabulary", words, "--out", tmp_path / "a.csv")

    own = {"zebra": "striped horse", "tractor": "farm machine", "pizza": None, "violin": None}
    assert by_word(pd.read_csv(tmp_path / "a.csv")) == own
    assert re.search(r"\d +striped horse +40 images", printed.out)
    first, second = things.collection.versions()
    assert first.stages["classifier"] == second.stages["classifier"]
    assert things.assignments["cluster"].equals(before["cluster"])
    words.unlink()
    assert things.settings.vocabulary == ["farm machine", "striped horse", "teapot"]
    assert "(suggested: farm machine)" in cli("explain", "things", "tractor/0-1.jpg").out


@pytest.mark.parametrize("contents", [None, b"", b" \n\n", b"\xff\xd8\xff\xe0", b"x" * 201])
def test_a_bad_list_is_refused(tmp_path, contents):
    if contents is not None:
        (tmp_path / "words.txt").write_bytes(contents)

    with pytest.raises(covey.InputError, match=r"^vocabulary cannot be .*words\.txt"):
        validated({"source": "photos", "vocabulary": str(tmp_path / "words.txt")})


def test_nothing_is_suggested_for_noise_or_for_clusters_that_mean_the_same():
    noise = unit(np.random.default_rng(0).standard_normal((4, 768)))
    twins = unit(meaning_of("zebra") + 0.01 * noise)

    assert suggest_names(dict(enumerate(noise / 5))) == {}
    assert suggest_names(dict(enumerate(twins))) == {}
    assert suggest_names({7: twins[0]}) == {7: "zebra"}


def test_no_two_clusters_get_one_name():
    zebra, horse, pizza = map(meaning_of, ("zebra", "horse", "pizza"))

    names = suggest_names({0: 0.55 * zebra + 0.45 * horse, 1: zebra, 2: pizza})

    assert names == {0: "horse", 1: "zebra", 2: "pizza"}


def test_a_runner_up_never_takes_the_best_word_of_another_cluster():
    zebra, horse = map(meaning_of, ("zebra", "horse"))
    own = Vocabulary(["zebra", "horse"], as_codes(np.stack([zebra, horse])))
    strong, weak = 0.15 * (zebra + horse), 0.12 * horse
    others = dict.fromkeys(range(3, 30), 0 * zebra)

    names = suggest_names({0: 0.4 * zebra, 1: strong + 0.01 * zebra, 2: weak, **others}, own)

    assert names == {0: "zebra", 2: "horse"}


def test_a_phrase_must_fit_clearly_better_than_a_word():
    crab, rock_crab = map(meaning_of, ("crab", "rock crab"))

    def name_at(lead):
        extra = lead * (rock_crab - crab) / np.square(rock_crab - crab).sum()
        return suggest_names({0: 0.075 * (crab + rock_crab) + extra})[0]

    assert (name_at(0.01), name_at(0.02)) == ("crab", "rock crab")


def test_the_vocabulary_classes_nobody():
    words = {word.lower() for word in built_in_vocabulary().words}
    unfit = (
        "man, woman, male, female, black, white, asian, african, indian, arab, mexican, native, "
        "gypsy, eskimo, negro, coon, spade, chink, jew, muslim, christian, nun, monk, rabbi, "
        "hijab, turban, yarmulke, sari, abaya, afro, dreadlock, gay, lesbian, queen, dwarf, "
        "cripple, wheelchair, slave, prisoner, homo sapiens, ghetto, swastika, "
        "rape, bitch, cock, ass, pussy, breast, penis, nude, bra, lingerie, condom, brothel"
    )

    assert not words & set(unfit.split(", "))
    assert {"person", "frog", "sheep", "forest", "fog", "receipt", "bread", "fern"} <= words
    assert len(words) > 6000 and BUILT_IN.stat().st_size < 6e6
    assert "Princeton University" in BUILT_IN.with_name("LICENSE").read_text()


@pytest.mark.slow
def test_a_long_list_is_stored_and_cleared_and_warns_where_there_are_no_words(home, tmp_path):
    source = write_vectors(tmp_path / "plain.parquet", vector_table([20, 20]))
    words = [f"species {number}" for number in range(2000)]  # More than an MLflow parameter holds.

    result = covey.run(source, 2, method="kmeans", retraining="none", vocabulary=words)

    assert [text for text in result.warnings if text.startswith("vocabulary has no effect")]
    assert covey.Curator("plain").settings.vocabulary == words
    covey.run(name="plain", vocabulary="")
    assert covey.Curator("plain").settings.vocabulary is None
