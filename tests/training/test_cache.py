"""The cache holds patients' images."""

import pytest

import raterseg
from raterseg.training.cache import cache
from tests.helpers import disc, noise
from tests.networks import preprocessor


@pytest.mark.parametrize("is_named", [False, True])
def test_only_its_owner_can_read_it_or_what_an_earlier_release_left(tmp_path, monkeypatch, is_named):
    root, data = tmp_path / "cache", raterseg.dataset_from_arrays([noise()], [disc()])
    monkeypatch.setenv("RATERSEG_CACHE", str(root) if is_named else "")
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda name: root)
    old = root / f"arrays-{'0' * 32}" / "images"
    old.parent.mkdir(parents=True)
    old.write_bytes(b"pixels")
    for path in (root, old.parent, old):
        path.chmod(0o755)
    cache.Cache(data, preprocessor(), False)
    assert len(list(root.iterdir())) == 2
    assert [path for path in (root, *root.rglob("*")) if path.stat().st_mode & 0o077] == [root] * is_named
