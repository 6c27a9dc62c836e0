import shutil

import pytest
import torch

from raterseg.core.progress import in_threads
from tests.helpers import read_csv


def test_threads_keep_the_order_and_stop_soon_after_an_error():
    begun, seen = [], []
    with pytest.raises(ZeroDivisionError):
        seen.extend(in_threads(lambda number: begun.append(number) or 12 // (4 - number), range(99), 2))
    assert seen == [3, 4, 6, 12]
    assert len(begun) <= 9


def test_several_threads_write_what_one_does(cli, trained, synthetic, tmp_path):
    images = shutil.copytree(synthetic / "images", tmp_path / "images")
    (images / "005.png").write_bytes(b"broken")
    for threads in (2, 1):
        torch.set_num_threads(threads)
        result = cli("predict", trained("prism")[0], images, "-o", tmp_path / str(threads))
        left = torch.get_num_threads()
        torch.set_num_threads(1)
        assert (result.code, left) == (1, threads)
        assert "1 image could not be read; 39 predicted" in result.err
    shared, alone = ({row["image"]: row["area_loose"] for row in read_csv(tmp_path / x / "summary.csv")} for x in "21")
    assert shared == alone
