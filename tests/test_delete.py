import shutil

import dagster as dg
import pandas as pd
import pytest

import covey
from covey.assets.mlflow_client import connect
from covey.assets.partitions import COLLECTIONS
from covey.ops.curation import upkeep
from covey.ops.store.collection import Collection
from covey.pipelines.instance import open_instance
from tests.conftest import use_home
from tests.samples import write_photos

QUICK = {"n_clusters": 2, "method": "kmeans", "retraining": "none"}


@pytest.fixture(scope="module")
def made(tmp_path_factory, empty_home, encoder):
    """`all` has 18 photos, and `some` has 12 of those."""
    root = tmp_path_factory.mktemp("delete")
    shutil.copytree(empty_home, root / "home")
    with pytest.MonkeyPatch.context() as patch:
        use_home(patch, root / "home")
        covey.run(write_photos(root / "all", 6), encoder=encoder, **QUICK)
        covey.run(write_photos(root / "some", 6, ("red", "blue")), encoder=encoder, **QUICK)
    return root


@pytest.fixture
def home(bare_home, made):
    shutil.copytree(made / "home", bare_home, dirs_exist_ok=True)
    return bare_home


def stored_ids(home):
    shards = home.glob("vectors/*/*.parquet")
    return sorted(id_ for shard in shards for id_ in pd.read_parquet(shard)["image_id"])


def registered():
    return sorted(model.name for model in connect().search_registered_models())


def test_only_what_is_its_own_goes_and_its_name_starts_afresh(cli, home, made, encoder):
    covey.Curator("all").rename(0, "old name")
    assert "Deleted all" in cli("delete", "all").out
    assert [folder.name for folder in (home / "collections").iterdir()] == ["some"]
    assert stored_ids(home) == sorted(covey.Curator("some").assignments["image_id"])
    assert registered() == ["covey-some"]
    assert not [file for file in (home / "artifacts/all").rglob("*") if file.is_file()]
    with open_instance() as instance:
        assert instance.get_dynamic_partitions(COLLECTIONS) == ["some"]
        for run in instance.get_run_ids(dg.RunsFilter(tags={"dagster/partition": "all"})):
            assert "data:image/jpeg" not in str(instance.all_logs(run))
    assert len(list((made / "all").rglob("*.png"))) == 18

    again = covey.run(made / "all", encoder=encoder, **QUICK)
    assert (again.version, again.stages["embeddings"]["newly_embedded"]) == (1, 6)
    assert again.assignments["cluster_name"].isna().all()


def test_the_last_user_takes_the_vectors_even_if_it_is_damaged(cli, home):
    covey.Curator("some").delete()
    assert len(stored_ids(home)) == 18
    (home / "collections/all/state.json").write_text("{")
    cli("delete", "all")
    assert (stored_ids(home), registered()) == ([], [])
    assert "no collection 'all'" in cli("delete", "all", status=2).err


@pytest.mark.parametrize("running", ["all", "some"])
def test_nothing_goes_while_it_or_a_sharer_of_its_shards_runs(cli, home, running):
    with Collection(running).run_lock:
        assert f"{running} is running" in cli("delete", "all", status=2).err
    assert (len(stored_ids(home)), registered()) == (18, ["covey-all", "covey-some"])


def test_an_encoder_that_another_collection_names_stays(cli, home):
    folder, some = next(home.glob("collections/all/stages/encoder/*")), Collection("some")
    some.store_settings(some.settings.model_copy(update={"encoder": str(folder)}))
    assert "The encoder of some is kept in all's folder" in cli("delete", "all", status=2).err
    assert folder.is_dir()
    older = shutil.copytree(folder, folder.with_name("older"))
    some.store_settings(some.settings.model_copy(update={"encoder": str(older)}))
    upkeep.prune(Collection("all"), keep=0)
    assert older.is_dir()


def test_a_model_with_someones_own_alias_stays(cli):
    connect().set_registered_model_alias("covey-all", "production", "1")
    assert "MLflow keeps 1 version" in cli("delete", "all").err
    assert list(connect().get_registered_model("covey-all").aliases) == ["production"]


@pytest.mark.parametrize("name", ["..", "../collections", ""])
def test_a_path_is_no_name(cli, home, name):
    cli("delete", name, status=2)
    assert len(Collection.all()) == 2
