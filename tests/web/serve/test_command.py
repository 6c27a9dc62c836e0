import numpy as np
import pytest
import slicerio
import uvicorn

from raterseg.core.grids import Grid
from raterseg.data.structures import Structures
from raterseg.web.serve.label_maps import label_file, read_masks
from tests.volumes import SHAPE, ball


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--host", "0.0.0.0"], "unencrypted"), (["--key", "a.pem"], "Give --certificate"), (["-o", "a"], "Give DATA")],
)
def test_flags_are_checked_before_the_model_is_opened(cli, flags, said):
    done = cli("serve", "no-model", *flags)
    assert (done.code, said in done.err) == (1, True)


def test_it_says_where_it_listens_and_never_prints_a_given_secret(cli, trained, monkeypatch):
    monkeypatch.setattr(uvicorn.Server, "run", lambda self, sockets: None)
    monkeypatch.setenv("RATERSEG_TOKEN", "open-sesame")
    done = cli("serve", trained("prism")[0], "--port", 0)
    assert (done.code, "open-sesame" in done.out) == (0, False)
    assert "consensus, careless, jagged, loose, tight, clicks at http://127.0.0.1:" in done.out


def test_structures_that_overlap_get_layers_and_lose_nothing(tmp_path):
    masks = {"a": ball(5), "b": ball(5, centre=(2, 9, 11))}
    structures, grid = Structures(("a", "b")), Grid(SHAPE, tuple(np.eye(4).ravel()))
    extension, content = label_file(masks, structures, grid, ".nii.gz")
    (file := tmp_path / f"label{extension}").write_bytes(content)
    assert slicerio.segment_names(slicerio.read_segmentation(str(file), skip_voxels=True)) == ["a", "b"]
    read = read_masks(file, {}, structures, grid)
    assert all(np.array_equal(read[name], masks[name]) for name in masks)
