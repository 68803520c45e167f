"""A damaged cache of compiled loops is made again."""

import runpy
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pbgd_lit.plumbing.progress import NOTICES

LOOP = """from pbgd_lit.plumbing.compiling import compiled

@compiled
def twice(x):
    return 2 * x
"""


@pytest.mark.parametrize("kind", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_cache_file(kind, kept, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    (source := tmp_path / "loop.py").write_text(LOOP)

    def twice(x):
        return runpy.run_path(str(source), run_name=__name__)["twice"](x)

    assert twice(2) == 4
    (cached,) = tmp_path.rglob(f"*.{kind}")
    whole = cached.read_bytes()
    cached.write_bytes(short := whole[: int(kept * len(whole))])
    assert twice(3) == 6
    assert len(cached.read_bytes()) > len(short)


def test_two_threads_may_need_the_same_loop_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    (source := tmp_path / "loop.py").write_text(LOOP)
    twice = runpy.run_path(str(source), run_name=__name__)["twice"]
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(twice, 1)
        while not (NOTICES or first.done()):  # join in while it compiles
            time.sleep(0.001)
        assert (twice(2), first.result()) == (4, 2)
    assert not NOTICES


@pytest.mark.parametrize("step", ["save_overload", "load_overload"])
def test_a_cache_that_cannot_be_used_is_done_without(step, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(f"numba.core.caching.Cache.{step}", fail)
    (source := tmp_path / "loop.py").write_text(LOOP)
    assert runpy.run_path(str(source), run_name=__name__)["twice"](2) == 4
