import errno
import io

import pytest

from covey.ops.images.containers import Place
from covey.ops.images.sources import open_source
from tests.layouts import contents, write_tar, write_zip
from tests.samples import write_photos


@pytest.mark.parametrize("name, write", [("a.tar", write_tar), ("a.zip", write_zip)])
def test_a_disk_error_is_not_remembered_as_an_archives_damage(tmp_path, monkeypatch, name, write):
    files = contents(write_photos(tmp_path / "photos", each=4))
    (folder := tmp_path / "shards").mkdir()
    size = write(folder / name, files).stat().st_size

    class Failing(io.FileIO):
        def read(self, count=-1):
            if size / 4 < self.tell() < size / 2:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(count)

    with monkeypatch.context() as patch:
        patch.setattr(Place, "open", lambda place: Failing(place.address))
        reasons = open_source(folder).scan_again(None, tmp_path)["reason"]
    assert reasons.str.contains("Input/output error").any()
    assert open_source(folder).scan_again(None, tmp_path)["reason"].isna().sum() == len(files)
