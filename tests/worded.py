"""A collection whose vectors mean known words: each word's own vector stands in for its images'."""

import shutil

import numpy as np
import pandas as pd
import pytest

import covey
from covey.ops.clustering.space import unit
from covey.ops.encoders.vocabulary import built_in_vocabulary
from tests.conftest import use_home
from tests.samples import write_vectors

# Pizza and violin look alike, so three clusters leave them in one.
LOOKS = {"zebra": 0, "tractor": 1, "pizza": 2, "violin": 2}
SIZES = {"zebra": 40, "tractor": 30, "pizza": 24, "violin": 12}


def meaning_of(word):
    vocabulary = built_in_vocabulary()
    return vocabulary.vectors[vocabulary.words.index(word)]


def worded_table(sizes, seed=0):
    """Rows with the paths `WORD/SEED-N.jpg`."""
    random, rows = np.random.default_rng(seed), []
    for word, size in sizes.items():
        for number in range(size):
            look = np.eye(384)[LOOKS[word]] + random.normal(0, 0.02, 384)
            meaning = meaning_of(word) + random.normal(0, 0.01, 768)
            rows.append([f"{word}/{seed}-{number}.jpg", np.r_[unit(look), unit(meaning)]])
    return pd.DataFrame(rows, columns=["path", "embedding"])


@pytest.fixture(scope="module")
def worded_home(tmp_path_factory, empty_home):
    root = tmp_path_factory.getbasetemp() / "worded"
    if not root.exists():  # Another test module may have made it.
        shutil.copytree(empty_home, root / "home")
        with pytest.MonkeyPatch.context() as patch:
            use_home(patch, root / "home")
            source = write_vectors(root / "things.parquet", worded_table(SIZES))
            covey.run(source, 3, method="kmeans", retraining="none")
    return root / "home"


@pytest.fixture
def things(worded_home, home):
    shutil.copytree(worded_home, home, dirs_exist_ok=True)
    return covey.Curator("things")


def by_word(table, column="suggested_name"):
    """For each true word, the value that all its images have."""
    values = table.groupby(table["path"].str.partition("/")[0])[column].unique()
    assert (values.map(len) == 1).all(), values
    return {word: None if pd.isna(value) else value for word, (value,) in values.items()}
