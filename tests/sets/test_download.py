from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from rl4co_like.sets import DownloadError, find_members


@pytest.fixture
def member(own_sets):
    return find_members("towns:near4")[0]


def test_a_file_is_fetched_once_and_then_needs_no_network(member, mirror, cache, disconnect):
    assert member.fetch() == member.fetch() == cache / "towns/near4.tsp"
    disconnect()
    assert member.fetch().read_bytes() == mirror.files[member.github_path]
    assert mirror.asked == ["near4.tsp"]


@pytest.mark.parametrize(
    ("fault", "affects_all"),
    [("checksum", False), ("broke off", False), ("404", False), ("reached", True), ("http://", True)],
)
def test_a_failed_download_is_one_line_and_leaves_nothing(
    member, mirror, cache, disconnect, monkeypatch, fault, affects_all
):
    {
        "checksum": lambda: mirror.files.update({member.github_path: b"<html>Please log in</html>"}),
        "broke off": lambda: mirror.cut.add(member.github_path),
        "404": mirror.files.clear,
        "reached": disconnect,
        "http://": lambda: monkeypatch.setenv("RL4CO_LIKE_MIRROR", str(cache)),
    }[fault]()
    with pytest.raises(DownloadError, match=fault) as caught:
        member.fetch()
    assert caught.value.affects_all == affects_all and "\n" not in str(caught.value)
    assert not cache.exists()


def test_an_error_hides_the_password_of_a_mirror(member, mirror, monkeypatch):
    monkeypatch.setenv("RL4CO_LIKE_MIRROR", f"http://me:secret@127.0.0.1:{mirror.server_port}/elsewhere")
    with pytest.raises(DownloadError, match="404") as caught:
        member.fetch()
    assert "secret" not in str(caught.value)


def test_a_damaged_file_is_fetched_again_and_never_read(member, mirror, disconnect):
    member.fetch().write_text("TYPE: TSP")
    with pytest.warns(UserWarning, match="damaged"):
        assert member.fetch().read_bytes() == mirror.files[member.github_path]
    member.path.write_text("TYPE: TSP")
    disconnect()
    with pytest.raises(DownloadError, match=r"damaged.*reached"):
        member.read()


def test_an_unwritable_cache_is_named_before_any_download(member, mirror, cache):
    cache.write_text("a file")
    with pytest.raises(DownloadError, match="RL4CO_LIKE_CACHE") as caught:
        member.fetch()
    assert caught.value.affects_all and not mirror.asked


@pytest.mark.filterwarnings("error::UserWarning")
def test_downloads_at_the_same_time_leave_one_whole_file(member, mirror, cache):
    mirror.before_answer = Barrier(4, timeout=20).wait
    with ThreadPoolExecutor(4) as pool:
        contents = set(pool.map(lambda _: member.fetch().read_bytes(), range(4)))
    assert contents == {mirror.files[member.github_path]}
    assert list(cache.glob("*/*")) == [member.path]
