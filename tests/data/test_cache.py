"""``CachedArrays`` after interruptions, corruption and concurrent use."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pointmend.data.cache import CachedArrays


@pytest.mark.parametrize("free_bytes", [0, 4000, 30_000, 500_000])
def test_cache_on_full_disk_names_file_and_leaves_nothing(tmp_path, monkeypatch, free_bytes):
    resource = pytest.importorskip("resource")
    monkeypatch.setenv("POINTMEND_CACHE", str(tmp_path))
    cloud = np.random.default_rng(0).random((5000, 3), np.float32)

    def build_cache(append):
        for _ in range(20):
            append("complete", cloud)
            append("partial", cloud[:100])

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, limits[1]))  # fails as a full disk does
    try:
        with pytest.raises(OSError, match=r"too large.*\.h5"):
            CachedArrays("shapes", 1, build_cache)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name for path in (tmp_path / "shapes").iterdir()} <= {"lock"}
    rebuilt = CachedArrays("shapes", 1, build_cache)
    np.testing.assert_array_equal(rebuilt.read("complete", 19), cloud)


def test_cache_after_interruption_is_built_once_and_after_truncation_again():
    build_calls = []

    def build_cache(append):
        append("values", np.array([1, 2, 3]))
        build_calls.append(None)
        if len(build_calls) == 1:
            raise KeyboardInterrupt

    def open_cache(_=None):
        return CachedArrays("concurrent", 1, build_cache)

    with pytest.raises(KeyboardInterrupt):
        open_cache()
    with ThreadPoolExecutor(3) as pool:
        path, *_ = [cache.path for cache in pool.map(open_cache, range(3))]
    assert len(build_calls) == 2

    path.write_bytes(path.read_bytes()[:100])
    assert open_cache().read("values", 0).tolist() == [1, 2, 3]
    assert not list(path.parent.glob(".*.part"))
