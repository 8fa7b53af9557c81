"""The docs' commands work, and their reference is whole."""

import re
import shlex
import subprocess
from pathlib import Path

import pandas as pd

import covey
from covey.cli import parser
from covey.ops.settings import Settings
from tests.samples import write_photos

ROOT = Path(__file__).parent.parent


def test_the_week(cli, encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "photos")
    write_photos(tmp_path / "inbox", each=12, colors=("yellow",))
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/week.md").read_text(), re.DOTALL)

    for number, line in enumerate("".join(blocks).splitlines()):
        program, *arguments = shlex.split(line)
        if program == "covey":
            cli(*arguments, *(["--encoder", encoder] if number == 0 else []))  # No download.
        else:
            subprocess.run([program, *arguments], check=True)

    monday, thursday = (
        pd.read_csv(f"{day}.csv").set_index("path") for day in ("monday", "thursday")
    )
    assert set(pd.read_csv("inbox.csv")["status"]) == {"unknown"}
    assert (
        thursday["cluster"][monday.index]
        .drop("blue/3.png")
        .equals(monday["cluster"].drop("blue/3.png"))
    )
    assert set(thursday["cluster"].drop(monday.index)) == {4}  # The split used up 3.
    assert (
        covey.Curator("photos").assignments.set_index("path")["cluster_name"]["blue/3.png"]
        == "Red things"
    )


def test_the_reference_names_every_command_and_setting():
    reference = (ROOT / "docs/reference.md").read_text()
    commands = re.findall(r"^    (\w+) ", parser().format_help(), re.MULTILINE)

    assert len(commands) > 10
    assert [name for name in commands if f"covey {name}" not in reference] == []
    assert [name for name in Settings.model_fields if f"`{name}`" not in reference] == []


def test_links_between_pages_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text())
    ]

    assert links and [link for page, link in links if not (page.parent / link).exists()] == []
