"""`FileTools` beside other programs: their changes, the file's access rules, and the ledger."""

import contextlib
import errno
import os
import stat
import struct
import subprocess
import sys
import time

import pytest

from hitherto import Aborted, Engine, FileTools, HithertoError, buffered, path_scope, reversible
from hitherto.settlement.files import disk
from tests import servers
from tests.settlement.runtime.test_recovery_checks import as_version_1, leave_queued

THEIRS = "an hour of work"


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "a").write_text("old")
    return root


@pytest.fixture
def files(root):
    return FileTools(root)


@pytest.fixture
def engine(files):
    with Engine(":memory:", tools=[*files], backoff=0, timeout=60) as engine:
        yield engine


def texts(root):
    return {p.relative_to(root).as_posix(): p.read_text() for p in root.rglob("*") if p.is_file()}


def save(place, text=THEIRS):
    """As an editor does."""
    place.parent.mkdir(exist_ok=True)
    place.with_name("saving").write_text(text)
    os.rename(place.with_name("saving"), place)
    return True


LOOKS = [
    ("a", lambda files: files.read("a")),
    ("a", lambda files: files.edit("a", "old", "new")),
    ("a", lambda files: files.write("a", "blind")),
    ("b", lambda files: files.read("b")),
    ("b", lambda files: files.exists("b")),
    ("b", lambda files: files.list_folder()),
    ("b", lambda files: files.append("b", "x")),
    ("d/b", lambda files: files.list_folder()),
    ("d/b", lambda files: files.exists("d")),
]


@pytest.mark.parametrize("change", [["write", "ours"], ["delete"]], ids=lambda change: change[0])
@pytest.mark.parametrize(("path", "look"), LOOKS, ids=range(len(LOOKS)))
def test_a_change_since_any_look_aborts_as_stale(root, files, engine, path, look, change):

    def body():
        files.write("other", "")
        with contextlib.suppress(FileNotFoundError):
            look(files)
        save(root / path)
        getattr(files, change[0])(path, *change[1:])

    with pytest.raises(Aborted, match="has changed") as raised, engine.transaction():
        body()
    assert raised.value.reason == "stale"
    assert texts(root) == {"a": "old", path: THEIRS}


def test_a_second_read_does_not_excuse_a_write_from_the_first(root, files, engine):

    def body():
        first = files.read("a")
        save(root / "a")
        files.append("a", "!")
        files.write("a", first.upper())

    with pytest.raises(Aborted, match="has changed"), engine.transaction():
        body()
    assert texts(root) == {"a": THEIRS}


def test_a_deleted_file_is_not_brought_back(root, files, engine):

    def body():
        assert files.exists("a")
        (root / "a").unlink()
        files.write("a", "ours")

    with pytest.raises(Aborted, match="has changed"), engine.transaction():
        body()
    assert texts(root) == {}


def test_what_is_no_change_of_a_written_file_does_not_abort(root, files, engine):
    with engine.transaction():
        with contextlib.suppress(KeyError), engine.transaction():
            files.write("dropped", "ours")
            raise KeyError
        files.append("a", "!")
        save(root / "a", "old")
        save(root / "dropped")
    assert texts(root) == {"a": "old!", "dropped": THEIRS}


def test_a_file_may_be_read_again_after_the_transactions_own_tool(root, files):
    @reversible(path_scope, undo=lambda call: None)
    def tidy(path):
        save(root / "a", "tidy")

    engine = Engine(":memory:", tools=[*files, tidy])
    with engine.transaction():
        files.read("a")
        tidy(str(root))
        files.append("a", "!")
    assert texts(root) == {"a": "tidy!"}

    def body():
        tidy(str(root))
        files.read("a")
        save(root / "a")
        files.append("a", "!")
        files.write("a", "tidy, from the first read")

    with pytest.raises(Aborted, match="has changed"), engine.transaction():
        body()
    assert texts(root) == {"a": THEIRS}


CHANGES = [["write", "a", "ours"], ["write", "b", "ours"], ["delete", "a"]]


@pytest.mark.parametrize("can_swap", [True, False])
@pytest.mark.parametrize("change", CHANGES, ids=str)
def test_a_change_after_the_decision_is_kept(root, files, engine, monkeypatch, change, can_swap):
    if not can_swap:
        monkeypatch.setattr(disk, "_LIBRARY", None)

    def body(tx):
        getattr(files, change[0])(*change[1:])
        tx.require(lambda: save(root / change[1]))

    with pytest.raises(HithertoError, match="has changed") as raised, engine.transaction() as tx:
        body(tx)
    assert "may or may not" not in raised.value.message
    assert texts(root) == {"a": "old", change[1]: THEIRS}


def test_changes_land_where_files_cannot_be_swapped(root, files, engine, monkeypatch):
    monkeypatch.setattr(disk, "_LIBRARY", None)
    engine.run(lambda: (files.append("a", "!"), files.write("b", "x"), files.delete("b")))
    assert texts(root) == {"a": "old!"}


def before_first(monkeypatch, owner, name, act):
    real = getattr(owner, name)

    def once(*arguments):
        monkeypatch.setattr(owner, name, real)
        act()
        return real(*arguments)

    monkeypatch.setattr(owner, name, once)


@pytest.mark.parametrize("how", [save, lambda place: place.write_text(THEIRS)])
@pytest.mark.parametrize(
    ("change", "rename"),
    list(zip(CHANGES, [(disk, "exchange"), (disk, "move"), (os, "replace")], strict=True)),
)
def test_a_change_just_before_the_rename_is_kept(
    root, files, engine, monkeypatch, change, rename, how
):
    before_first(monkeypatch, *rename, lambda: how(root / change[1]))
    with pytest.raises(HithertoError, match="has changed"):
        engine.run(lambda: getattr(files, change[0])(*change[1:]))
    assert texts(root) == {"a": "old", change[1]: THEIRS}


def test_of_two_changes_round_the_swap_both_are_kept(root, files, engine, monkeypatch):
    exchange = disk.exchange

    def raced(*paths):
        return save(root / "a", "second") and exchange(*paths) and save(root / "a", "third")

    monkeypatch.setattr(disk, "exchange", raced)
    with pytest.raises(HithertoError, match=r"is in \.hitherto-\w+\.old"):
        engine.run(lambda: files.write("a", "ours"))
    assert sorted(texts(root).values()) == ["second", "third"]


CRASH = """
import os, pathlib, sys, hitherto
from hitherto.settlement.files import disk
files, exchange = hitherto.FileTools("."), disk.exchange
def crash(*paths):
    for step in sys.argv[2:]:
        exchange(*paths) if step == "swap" else pathlib.Path("a").write_text(sys.argv[1])
    os._exit(9)
disk.exchange = crash
hitherto.Engine("../ledger.db", tools=files).run(lambda: files.append("a", "!"))
"""


@pytest.mark.parametrize("steps", ["save", "save swap", "swap save"])
def test_recovery_keeps_a_change_made_round_the_crash(root, files, steps):
    command = [sys.executable, "-c", CRASH, THEIRS, *steps.split()]
    assert subprocess.run(command, cwd=root).returncode == 9
    with Engine(root.parent / "ledger.db", tools=files, backoff=0) as engine:
        (stuck,) = engine.stuck()
        assert "may or may not" in stuck.message
        engine.resolve(stuck.epoch, "done")
    assert texts(root) == {"a": THEIRS}


def test_calls_that_version_1_queued_are_recovered(tmp_path, root, files):
    scope = (*path_scope(root), "{path}")
    write = buffered(scope, idempotent=True, name=f"write@{root}")(lambda path, text: None)
    delete = buffered(scope, idempotent=True, name=f"delete@{root}")(lambda path: None)
    with as_version_1():
        calls = [(write, "a", "new"), (write, "b", ""), (write, "c", "made"), (delete, "b")]
        leave_queued(tmp_path / "l", *calls)
    with Engine(tmp_path / "l", tools=files) as engine:
        assert engine.stuck() == []
    assert texts(root) == {"a": "new", "c": "made"}


def test_a_call_that_version_1_queued_spares_a_later_edit(tmp_path, root, files):
    scope = (*path_scope(root), "{path}")
    write = buffered(scope, idempotent=True, name=f"write@{root}")(lambda path, text: None)
    with as_version_1():
        leave_queued(tmp_path / "l", (write, "a", "new"))
    (root / "a").write_text(THEIRS)
    os.utime(root / "a", (time.time() + 60,) * 2)
    Engine(tmp_path / "l", tools=files, backoff=0).close()
    assert (root / "a").read_text() == THEIRS


def test_a_read_through_another_root_counts(root, files, engine):
    def work():
        FileTools(root).read("a")
        (root / "a").write_text(THEIRS)
        files.write("a", "mine")

    with pytest.raises(Aborted, match="stale"), engine.transaction():
        work()
    assert (root / "a").read_text() == THEIRS


def test_a_link_that_is_pointed_elsewhere_after_a_read_is_not_written_through(root, files, engine):
    (root / "link").symlink_to("a")

    def work():
        files.read("link")
        (root / "theirs").write_text(THEIRS)
        (root / "link").unlink(), (root / "link").symlink_to("theirs")
        files.write("link", "mine")

    with pytest.raises(Aborted, match="stale"), engine.transaction():
        work()
    assert (root / "theirs").read_text() == THEIRS


ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"


def let_in(place, name, user):
    entries = [(1, 6, -1), (2, 6, user), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    set_attribute(place, name, b"\2\0\0\0" + b"".join(struct.pack("<HHi", *e) for e in entries))


def set_attribute(place, name, value):
    try:
        os.setxattr(place, name, value)
    except OSError as error:
        pytest.skip(f"this file system has no {name}: {error}")


def access(place):
    found = os.stat(place)
    attributes = {name: os.getxattr(place, name) for name in os.listxattr(place)}
    return found.st_mode, found.st_uid, found.st_gid, attributes


@pytest.mark.parametrize("has_acl", [True, False])
def test_access_is_kept_and_never_widened_on_the_way(root, files, engine, monkeypatch, has_acl):
    (root / "a").chmod(0o640)
    set_attribute(root / "a", "user.label", b"\0secret")
    if has_acl:
        let_in(root / "a", ACL, 4242)
    if os.geteuid() == 0:
        os.chown(root / "a", 1234, 5678)
    let_in(root, DEFAULT_ACL, 666)
    before, states = access(root / "a"), []

    def watch(real):
        def step(draft, *rest):
            states.append(access(draft))
            real(draft, *rest)
            states.append(access(draft))

        return step

    for name in ("fchown", "fchmod", "setxattr", "removexattr"):
        monkeypatch.setattr(os, name, watch(getattr(os, name)))
    engine.run(lambda: files.append("a", "!"))
    assert (texts(root), access(root / "a")) == ({"a": "old!"}, before)
    assert states
    assert all(state == before or not state[0] & 0o077 for state in states)


def test_an_attribute_that_cannot_be_set_leaves_the_file_alone(root, files, engine, monkeypatch):
    def denied(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    set_attribute(root / "a", "user.label", b"x")
    monkeypatch.setattr(os, "setxattr", denied)
    with pytest.raises(HithertoError, match="would lose its"):
        engine.run(lambda: files.append("a", "!"))
    assert texts(root) == {"a": "old"}


@pytest.mark.parametrize("what", ["hard links", "set-id", "owner"])
def test_what_cannot_be_kept_is_refused_at_the_call(root, files, engine, monkeypatch, what):
    if what == "hard links":
        os.link(root / "a", root.parent / "twin")
    elif what == "set-id":
        (root / "a").chmod(0o755 | stat.S_ISUID)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: root.stat().st_uid + 1)
    with engine.transaction(), pytest.raises(PermissionError, match=what):
        files.append("a", "!")
    assert texts(root) == {"a": "old"}
    engine.run(lambda: (files.delete("a"), files.write("a", "new")))
    assert texts(root) == {"a": "new"}


def test_hard_links_to_a_file_have_one_scope_that_covers_both(root):
    os.link(root / "a", root / "b")
    assert path_scope(root / "a") == path_scope(root / "b") == path_scope("/")


@pytest.mark.parametrize("ledger", ["root/l", "root/deep/l", "alias/l", "link", "root/../root/l"])
def test_a_root_that_holds_the_ledger_is_refused(tmp_path, root, files, monkeypatch, ledger):
    monkeypatch.chdir(tmp_path)
    (root / "deep").mkdir()
    os.symlink("root", "alias")
    os.symlink("root/l", "link")
    with pytest.raises(HithertoError, match="inside the root"):
        Engine(ledger, tools=[*files])
    with Engine(ledger, tools=[]) as engine:
        monkeypatch.chdir("/")
        for read in (files.read, files.exists, files.list_folder):
            with pytest.raises(HithertoError, match="inside the root"):
                engine.run(lambda read=read: read("l"))


def test_a_hard_link_to_the_ledger_is_not_opened(tmp_path, root, files):
    with Engine(tmp_path / "l", tools=[*files]) as engine:
        os.link(tmp_path / "l", root / "l")
        with pytest.raises(PermissionError, match="the ledger"):
            engine.run(lambda: files.read("l"))


@pytest.mark.server
def test_a_shared_ledger_serves_only_reads(files):
    ledger = servers.new_ledger()
    with pytest.raises(HithertoError, match="shared ledger"):
        Engine(ledger, tools=[*files])
    with Engine(ledger, tools=[]) as engine:
        assert engine.run(lambda: files.read("a")) == "old"
        with pytest.raises(HithertoError, match="not among the engine's tools"):
            engine.run(lambda: files.write("a", "x"))
