import hashlib
import random
from types import SimpleNamespace

import pytest

from fedstudy.data import download as module
from fedstudy.data.download import DownloadError, download

CONTENT = random.Random(0).randbytes(10_000)
FILES = {"/a": CONTENT}


@pytest.fixture
def partial(tmp_path):
    return tmp_path / "part"


@pytest.fixture
def fetch(partial):
    def fetch(*servers):
        lines = []
        addresses = [f"{server.url}/a" for server in servers]
        download(addresses, hashlib.md5(CONTENT).hexdigest(), partial, lines.append)
        assert partial.read_bytes() == CONTENT
        return lines

    return fetch


@pytest.fixture
def paced(mirror, monkeypatch):
    """Start a mirror on which, by a made-up clock, each 100 bytes take so many seconds."""
    clock = SimpleNamespace(now=0, step=0)

    def tick():
        clock.now += clock.step
        return clock.now

    def paced(seconds, **faults):
        return mirror(FILES, on_request=lambda: setattr(clock, "step", seconds), **faults)

    monkeypatch.setattr(module, "monotonic", tick)
    monkeypatch.setattr(module, "CHUNK_BYTES", 100)
    return paced


def test_mirrors_are_tried_in_turn(mirror, fetch):
    bad = [mirror({}), mirror({"/a": CONTENT[::-1]}), mirror(FILES, content_type="text/html")]
    spare = mirror(FILES)
    fetch(*bad, mirror(FILES), spare)
    assert not spare.starts


def test_when_all_fail_each_reason_is_given(mirror, fetch, partial):
    with pytest.raises(DownloadError, match=r"404.*wrong checksum"):
        fetch(mirror({}), mirror({"/a": b"other"}))
    assert not partial.exists()


def test_a_broken_connection_is_resumed(mirror, fetch):
    server = mirror(FILES, cut_after=4000)
    fetch(server)
    assert server.starts == [0, 4000, 8000]


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_later_call_carries_on(mirror, fetch, honours_range):
    with pytest.raises(DownloadError):
        fetch(mirror(FILES, cut_after=4000, most_requests=1))
    server = mirror(FILES, honours_range=honours_range)
    fetch(server)
    assert server.starts == [4000]


def test_a_server_that_never_gets_further_is_given_up(mirror, fetch, partial):
    with pytest.raises(DownloadError, match="broke after 4,000 of 10,000 bytes"):
        fetch(mirror(FILES, cut_after=4000, honours_range=False))
    assert partial.read_bytes() == CONTENT[:4000]


@pytest.mark.parametrize("earlier", [b"wrong", CONTENT + b"too long"], ids=["wrong", "long"])
def test_bad_earlier_bytes_do_not_count_against_a_mirror(mirror, fetch, partial, earlier):
    partial.write_bytes(earlier)
    server = mirror(FILES)
    fetch(server)
    assert server.starts == [len(earlier), 0]


@pytest.mark.parametrize("cut_after", [None, 300])
def test_a_crawling_mirror_is_left_and_its_bytes_are_kept(paced, fetch, cut_after):
    fast = paced(0)
    lines = fetch(paced(2, cut_after=cut_after), fast)
    assert 0 < fast.starts[0] <= 1000
    assert any("is slow" in line for line in lines)


def test_if_all_crawl_the_best_finishes(paced, fetch):
    servers = [paced(5), paced(2), paced(10), paced(0, most_requests=0)]
    fetch(*servers)
    assert [len(server.starts) for server in servers] == [1, 2, 1, 1]


def test_a_lone_slow_mirror_is_kept_and_shows_progress(paced, fetch):
    server = paced(1)
    lines = fetch(server)
    assert server.starts == [0]
    assert sum(" MB from 127.0.0.1" in line for line in lines) >= 100 // module.REPORT_SECONDS
