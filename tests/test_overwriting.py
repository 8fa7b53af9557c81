"""`--out` and `--plot` replace an earlier result, and nothing else."""

import pandas as pd
import pytest
from matplotlib.figure import Figure

import covey
from covey.ops.export.earlier import require_earlier_plot, require_earlier_table
from covey.ops.report.comparison import plot_comparison
from tests import messy

clustered, photos = messy.clustered, messy.photos

FIRST_RELEASE = (
    "\ufeffpath,image_id,status,cluster,cluster_name,confidence,duplicate_of,near_duplicate_of,"
    "reason{}\r\ntrain/ant/1.jpg,9f,clustered,0,,0.9,,,{}\r\n"
)


def commands(photos, encoder):
    return [
        ("run", photos),
        ("assign", "photos", photos),
        ("compare", "photos", "--methods", "KMeans"),
        ("embed", photos, "--encoder", encoder),
    ]


@pytest.mark.parametrize("name", ["mine.csv", "mine.parquet"])
def test_a_file_of_the_users_is_refused_before_any_work(photos, cli, encoder, home, tmp_path, name):
    mine, table = tmp_path / name, pd.DataFrame({"path": ["a.jpg"], "cluster": [1]})
    table.to_csv(mine) if mine.suffix == ".csv" else table.to_parquet(mine)
    before = mine.read_bytes(), set(home.rglob("*"))

    for command in [("demo",), *commands(photos, encoder)]:
        assert name in cli(*command, "--out", mine, status=2).err
    mine.with_suffix(".png").symlink_to(photos / "red/1.png")
    cli("compare", "photos", "--plot", mine.with_suffix(".png"), status=2)

    assert (mine.read_bytes(), set(home.rglob("*"))) == before


def test_each_commands_result_is_replaced_until_a_column_is_added(photos, cli, encoder, tmp_path):
    out = tmp_path / "out.parquet"
    out.touch()
    for command in commands(photos, encoder):
        cli(*command, "--out", out)
        require_earlier_table(out)
    cli("assign", "photos", photos, "--out", out)
    pd.read_parquet(out).assign(label="checked").to_parquet(out)

    assert "column 'label'" in cli("run", photos, "--out", out, status=2).err


@pytest.mark.parametrize(
    "header, cell, has_label_column, is_replaced",
    [
        ("", "", False, True),
        (",label", ",train/ant", False, True),
        (",label", ",ant", False, True),
        (",label", ",insect", True, True),
        (",label", ",insect", False, False),
        (",notes", ",blurry", True, False),
        ("", ",under no heading", False, False),
    ],
)
def test_a_result_of_the_first_release(tmp_path, header, cell, has_label_column, is_replaced):
    (out := tmp_path / "out.csv").write_bytes(FIRST_RELEASE.format(header, cell).encode())

    if is_replaced:
        require_earlier_table(out, has_label_column=has_label_column)
    else:
        with pytest.raises(covey.InputError, match="would be lost"):
            require_earlier_table(out, has_label_column=has_label_column)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_file_that_is_no_table_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xff\xfe\0notes")

    with pytest.raises(covey.InputError, match="not a result of covey's"):
        require_earlier_table(tmp_path / name)


@pytest.mark.parametrize("suffix, is_scored", [("png", False), ("svg", True), ("pdf", False)])
def test_only_a_comparison_plot_is_replaced(tmp_path, suffix, is_scored):
    plot = tmp_path / f"plot.{suffix}"
    columns = ["seconds", "separation", *["acc", "nmi", "ari"] * is_scored]
    table = pd.DataFrame(0.5, ["scan", "kmeans", "dec"], columns)
    plot_comparison(plot, table, pd.DataFrame(1.0, table.index, table.index))

    require_earlier_plot(plot)

    Figure().savefig(plot)
    with pytest.raises(covey.InputError, match="--plot"):
        require_earlier_plot(plot)
