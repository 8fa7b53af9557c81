"""A stage's fingerprint, settings and edges are those that it really has."""

import re
from pathlib import Path

import pytest

import covey
from covey.ops import settings as groups
from covey.ops.settings import Settings, validated
from covey.ops.stages.handles import Handle
from covey.ops.stages.start import idle_settings
from covey.ops.stages.store import Store, stage
from covey.ops.store.collection import Collection
from covey.pipelines.definitions import defs
from tests.samples import vector_table, write_photos, write_vectors


class Sum(Handle):
    folder = "sum"


@stage(Sum, version=1)
def add(work, first, second):
    return {"sum": first + second}


def test_every_argument_counts_in_the_fingerprint():
    store = Store(Collection("sums"))

    made = [store.once(add, *pair) for pair in ((1, 2), (1, 2), (2, 1), (1, 3))]

    assert [(one.facts["sum"], one.reused) for one in made] == [
        (3, False),
        (3, True),
        (3, False),
        (4, False),
    ]
    with pytest.raises(AttributeError):
        store.once(add, object(), 1)


def test_every_setting_belongs_to_a_group():
    every = (
        *groups.SHAPING,
        groups.SourceSettings,
        groups.OperatingSettings,
        groups.NamingSettings,
    )

    assert set(Settings.model_fields) == {name for group in every for name in group.model_fields}


@pytest.mark.parametrize(
    "given, idle",
    [
        ({"keep_color": True, "keep_orientation": False}, ["keep_color"]),
        ({"keep_color": True, "preset": "best"}, []),
        ({"keep_color": True, "preset": "best", "retraining": "none"}, ["keep_color"]),
        ({"keep_color": True, "encoder": "simclr", "epochs": 3, "sobel": True}, []),
        ({"epochs": 3, "network": "resnet34"}, ["epochs", "network"]),
        ({"encoder": "resnet50", "preset": "fast"}, ["preset"]),
        ({"encoder": "/my/encoder", "image_size": 64}, ["image_size"]),
        ({"method": "cc", "sizes": "equal", "tuning": {"cc": {"epochs": 2}}}, ["sizes"]),
        ({"tuning": {"cc": {"epochs": 2}, "fixmatch": {"epochs": 2}}}, ["tuning.cc"]),
        ({"ray_gpus": 2}, ["ray_gpus"]),
    ],
)
def test_a_setting_with_no_effect_is_named_and_shapes_nothing(tmp_path, given, idle):
    settings = validated({"source": str(tmp_path), **given})

    assert sorted(text.split()[0] for text in idle_settings(settings, given)) == idle
    assert not set(idle) & settings.shaping().keys()


@pytest.mark.slow
def test_a_run_warns_of_such_a_setting_and_redoes_nothing(cli, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos", each=4)
    cli("run", photos, "-k", 3, "--encoder", encoder)

    printed = cli("run", photos, "--keep-color")

    assert "keep_color has no effect" in printed.err and "version 1, unchanged" in printed.out


@pytest.mark.slow
def test_inputs_that_do_not_belong_together_are_refused(home, tmp_path):
    import dagster as dg

    from covey.pipelines.instance import open_instance

    source = write_vectors(tmp_path / "v.parquet", vector_table([30, 30]))
    covey.run(source, 2)
    write_vectors(source, vector_table([30, 35]))

    def materialize(*names):
        with open_instance() as instance:
            selection = list(map(dg.AssetKey, names))
            job = defs.resolve_job_def("cluster")
            job.execute_in_process(instance=instance, partition_key="v", asset_selection=selection)

    materialize("images", "embeddings")
    with pytest.raises(dg.Failure, match="from embeddings on"):
        materialize("clusters")
    assert len(covey.run(source).assignments) == 65


def test_the_docs_show_the_real_graph():
    text = (Path(__file__).parent.parent / "docs/architecture.md").read_text()
    rows = re.findall(
        r"^\| `(\w+)` \|([^|]*)\|", text.partition("## The graph")[2].partition("\n## ")[0], re.M
    )
    graph = defs.resolve_asset_graph()

    assert {name: set(re.findall(r"\w+", reads)) for name, reads in rows} == {
        key.path[-1]: {parent.path[-1] for parent in graph.get(key).parent_keys}
        for key in graph.get_all_asset_keys()
    }
