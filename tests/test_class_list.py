import pytest

from covey import InputError
from covey.ops.config_file import read_config
from covey.ops.settings import validated


def classes(given):
    return validated({"source": "", "classes": given}).classes


@pytest.mark.parametrize("given", ["Cat, T-shirt/top,", ["Cat", " T-shirt/top", "Cat"]])
def test_names(given):
    assert classes(given) == {"Cat": [], "T-shirt/top": []}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "\ufeffcat, tabby\r\n\r\n007\r\n", {"cat, tabby": [], "007": []}),
        ("a.txt", "cat", {"cat": []}),
        (
            "a,b.yaml",
            "no: a dent\n007:\n- x\n- y\nOk:\n",
            {"no": ["a dent"], "007": ["x", "y"], "Ok": []},
        ),
        ("a.yml", "- on\n- off\n", {"on": [], "off": []}),
        ("a.json", '{\n\t"a": ["x"]\n}', {"a": ["x"]}),
    ],
)
def test_files(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert classes(str(tmp_path / name)) == expected


def test_a_config_file_keeps_names_as_they_are_written(tmp_path):
    (file := tmp_path / "config.yaml").write_text("classes:\n  Big-Dog: a dog\n  no: [007]\n  k:\n")
    assert classes(read_config(file)["classes"]) == {"Big-Dog": ["a dog"], "no": ["007"], "k": []}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no such file"),
        ("", "give names"),
        ("a: x\na: y", "again on line 2"),
        ("a: {b: c}", "give names"),
        ("a: [x\nb: y", "bad YAML"),
        ("\n".join(map(str, range(1001))), "up to 1,000"),
    ],
)
def test_refusals(tmp_path, text, message):
    if text is not None:
        (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        classes(str(tmp_path / "a.yaml"))
