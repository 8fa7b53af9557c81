"""What is slow is done once, and each home still holds its own whole copy."""

import hashlib
import os
import shutil
import time

import pytest

from covey.assets import mlflow_client
from covey.ops.encoders import networks
from covey.ops.encoders.networks import SMALL_CNN, untrained
from covey.ops.encoders.pretrained import cached_encoder
from covey.ops.encoders.spec import WEIGHTS_FILE
from covey.ops.images import entries
from covey.ops.images.limits import Unreadable
from covey.ops.images.sources import open_source
from covey.ops.store import files
from tests.samples import photo


@pytest.fixture
def in_home(tmp_path, monkeypatch):
    """Each preparation has new random weights, so equal files show that there was only one."""
    monkeypatch.setattr(networks, "pretrained", lambda *_: untrained(SMALL_CNN, 32))
    monkeypatch.setenv("COVEY_CACHE", str(tmp_path / "cache"))

    def ready(name, size=32):
        monkeypatch.setenv("COVEY_HOME", str(tmp_path / name))
        output = cached_encoder("any", size, quantize=True)
        assert output.path.is_relative_to(tmp_path / name) and output.file(WEIGHTS_FILE)
        return output.files

    return ready


def test_a_second_home_prepares_only_what_the_first_did_not(in_home):
    assert in_home("first") == in_home("second") != in_home("second", size=48)


def test_a_home_and_its_copy_keep_their_encoder_whatever_the_cache_holds(in_home, tmp_path):
    own = in_home("first")
    (tmp_path / "first").copy(tmp_path / "copy")
    shutil.rmtree(tmp_path / "cache")

    assert in_home("other") != own
    assert in_home("first") == in_home("copy") == own


def test_a_damaged_cache_is_made_again_and_not_copied(in_home, tmp_path):
    first = in_home("first")
    next(tmp_path.glob(f"cache/encoders/*/{WEIGHTS_FILE}")).write_bytes(b"cut short")

    assert in_home("second") == in_home("third") != first


def test_a_cache_that_cannot_be_written_is_done_without(in_home, tmp_path):
    (tmp_path / "cache").touch()

    assert in_home("first") == in_home("first") != in_home("second")


def test_a_user_without_a_folder_does_without_the_cache(in_home, monkeypatch):
    monkeypatch.setenv("COVEY_CACHE", "~no-such-user/cache")

    assert in_home("first") == in_home("first") != in_home("second")


def test_the_cache_may_be_the_home_itself(in_home):
    assert in_home("cache") == in_home("second")


def test_a_second_home_gets_an_empty_database_without_making_one(tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_CACHE", str(tmp_path / "cache"))
    mlflow_client.connect().create_experiment("of the first home")
    monkeypatch.setenv("COVEY_HOME", str(tmp_path / "second"))
    monkeypatch.setattr(mlflow_client, "_empty_database", None)

    assert [one.name for one in mlflow_client.connect().search_experiments()] == ["Default"]


def test_a_large_file_is_hashed_again_once_it_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CLOCK_TICK_SECONDS", 0.05)
    path, digests = tmp_path / "weights", []
    for byte in (b"a", b"b"):
        path.write_bytes(byte * files.LARGE_BYTES)
        os.utime(path, (0, 0))
        time.sleep(0.1)
        digests += [files.file_digest(path), files.file_digest(path)]

    assert digests[0] == digests[1] != digests[2] == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("is_settled", [True, False])
def test_a_large_photo_is_hashed_once_unless_it_may_have_changed(tmp_path, monkeypatch, is_settled):
    monkeypatch.setattr(files, "CLOCK_TICK_SECONDS", 0.05 if is_settled else 3600)
    photo("red", 0, side=600).save(path := tmp_path / "large.bmp")
    os.utime(path, (0, 0))
    time.sleep(0.1)
    source, hashed, whole_hash = open_source(path), [], entries.content_hash
    ((_, read),) = source.readers(source.scan())
    monkeypatch.setattr(entries, "content_hash", lambda data: hashed.append(1) or whole_hash(data))

    assert read() == path.read_bytes() and bool(hashed) != is_settled

    photo("blue", 0, side=600).save(path)
    os.utime(path, (0, 0))
    time.sleep(0.1)
    with pytest.raises(Unreadable, match="changed"):
        read()
