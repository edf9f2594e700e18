"""`path_scope` and `FileTools`, on real folders."""

import asyncio
import contextlib
import contextvars
import errno
import os
import random
import shutil
import stat
import subprocess
import sys
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hitherto import Aborted, Engine, FileTools, HithertoError, Stuck, buffered, path_scope
from hitherto.settlement.files import disk
from hitherto.settlement.files.paths import folded
from hitherto.settlement.runtime.drivers import BlockingDriver
from hitherto_checker import audit, ledger_show


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    (root / "src").mkdir(parents=True)
    (root / "src" / "app.py").write_text("one two")
    return root


@pytest.fixture
def files(root):
    return FileTools(root)


@pytest.fixture
def engine(files):
    with Engine(":memory:", tools=[*files], backoff=0, timeout=60) as engine:
        yield engine


def tree(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def test_every_spelling_of_a_file_has_one_scope(root, monkeypatch):
    monkeypatch.chdir(root)
    (root / "src" / "deep").mkdir()
    for link, target in {"link": "src/app.py", "inner": "src/deep", "loop": "loop"}.items():
        os.symlink(target, link)
    spellings = "src/app.py ./src//app.py link inner/../app.py gone/../link loop/../link SRC/App.PY"
    scopes = {path_scope(spelling) for spelling in [*spellings.split(), root / "src/app.py. "]}
    assert scopes == {(*path_scope(root), "src", "app.py")}
    assert path_scope("/") == ("file",)
    assert path_scope("src/app.pyc") not in scopes


def test_names_that_some_file_system_joins_share_a_scope():
    letters = (chr(code) for code in range(0x1F000))
    for letter in (c for c in letters if c.swapcase() != c or unicodedata.decomposition(c)):
        forms = [unicodedata.normalize(form, letter) for form in ("NFC", "NFD")]
        forms += [
            letter,
            letter.upper(),
            letter.lower(),
            letter.casefold(),
            f"{letter}\u200c\ufe0f",
        ]
        assert len({folded(f"a{form}z") for form in forms}) == 1, hex(ord(letter))


def test_a_very_deep_path_claims_a_folder_above_it():
    assert path_scope("/a" * 400) == ("file", *"a" * 255)


def test_a_folders_scope_covers_its_files_in_a_tool_of_ones_own(root, files):
    tidy = buffered(path_scope, name="tidy")(lambda path: None)
    engine = Engine(":memory:", tools=[*files, tidy])
    calls = [files.read, files.exists, files.delete, lambda path: files.append(path, "x")]
    for call in [*calls, lambda _: files.list_folder()]:
        with pytest.raises(Aborted, match="cannot show the queued `tidy`"):
            engine.run(lambda call=call: (tidy(str(root / "src")), call("src/app.py")))


def test_a_refused_change_fails_alone(root, files):
    tidy = buffered(path_scope, name="tidy")(lambda path: None)
    with Engine(":memory:", tools=[*files, tidy]).transaction():
        tidy(str(root / "src"))
        with pytest.raises(Aborted):
            files.write("src/app.py", "refused")
        files.write("a", "kept")
    assert tree(root) == {"a": b"kept", "src": False, "src/app.py": b"one two"}


def test_changes_are_seen_within_and_made_only_at_the_commit(root, files, engine):
    before = tree(root)
    with engine.transaction():
        files.write("docs/new/a.md", "A")
        files.edit(root / "src" / "app.py", "two", "2")
        assert (files.read("src/app.py"), files.list_folder()) == ("one 2", ["docs/", "src/"])
        assert tree(root) == before
    assert (root / "docs/new/a.md").read_text() + (root / "src/app.py").read_text() == "Aone 2"


class Direct:
    """The same operations, made at once."""

    def __init__(self, root):
        self.root = root

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def exists(self, path):
        return (self.root / path).exists()

    def list_folder(self, path):
        inside = (self.root / path).iterdir()
        return sorted(each.name + "/" * (each.is_dir() > each.is_symlink()) for each in inside)

    def write(self, path, text, mode="wb"):
        place = (self.root / path).resolve()
        with contextlib.suppress(FileExistsError):
            place.parent.mkdir(parents=True)
        with open(place, mode) as file:
            file.write(text.encode())

    def append(self, path, text):
        self.write(path, text, "ab")

    def edit(self, path, old, new):
        text = self.read(path)
        if sum(text.startswith(old, start) for start in range(len(text))) != 1:
            raise ValueError(old)
        self.write(path, text.replace(old, new))

    def delete(self, path):
        if (self.root / path).is_symlink():
            raise PermissionError(path)
        (self.root / path).unlink()


def outcome(tools, name, arguments):
    try:
        return getattr(tools, name)(*arguments)
    except (OSError, ValueError) as error:
        return type(error)


TEXTS = {"read": 0, "exists": 0, "list_folder": 0, "delete": 0, "write": 1, "append": 1, "edit": 2}


@pytest.mark.parametrize("seed", range(20))
def test_a_transaction_sees_and_leaves_what_direct_operations_do(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # for speed
    rng, root, copy = random.Random(seed), tmp_path / "root", tmp_path / "copy"
    root.mkdir()
    (root / "link").symlink_to("a/b")
    files, direct = FileTools(root), Direct(copy)

    def copy_of(source, target):
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target, symlinks=True)

    def operate(times):
        for name in rng.choices([*TEXTS, "delete", "list_folder"], k=times):
            path = "/".join(
                [rng.choice(["a", "b", "link"]), *rng.choices("ab", k=rng.randrange(3))]
            )
            path = "." if rng.random() < 0.1 else path
            arguments = [path, *rng.choices(["x", "xx", "é\r\n", "\ufeff\n"], k=TEXTS[name])]
            assert outcome(files, name, arguments) == outcome(direct, name, arguments), name

    class Dropped(Exception):
        pass

    with Engine(":memory:", tools=files) as engine:
        for commits in (False, True, False, True):
            copy_of(root, copy)
            before = tree(root)
            with contextlib.suppress(Dropped), engine.transaction():
                operate(12)
                copy_of(copy, tmp_path / "saved")
                with contextlib.suppress(Dropped), engine.transaction():
                    operate(4)
                    raise Dropped
                copy_of(tmp_path / "saved", copy)
                operate(12)
                assert tree(root) == before
                if not commits:
                    raise Dropped
            assert tree(root) == (tree(copy) if commits else before)


def test_no_path_leads_out_of_the_root(tmp_path, root, files, engine):
    (tmp_path / "secret").write_text("s")
    (tmp_path / "root2").mkdir()
    links = {"out": tmp_path, "leak": "../secret", "dangling": "../new", "loop": "loop"}
    for link, target in links.items():
        (root / link).symlink_to(target)
    escapes = "../secret src/../../new ../root2/x out/secret leak dangling loop/../leak .."
    with engine.transaction():
        for path in [*escapes.split(), tmp_path / "secret"]:
            for name, texts in TEXTS.items():
                with pytest.raises(PermissionError, match="Outside the root"):
                    getattr(files, name)(path, *"s" * texts)
        with pytest.raises(PermissionError):
            list(files)[3]("../secret", "by the bare tool")
    assert sorted(os.listdir(tmp_path)) == ["root", "root2", "secret"]
    assert (tmp_path / "secret").read_text() == "s"


def test_a_link_put_in_before_the_commit_is_not_followed(tmp_path, root, files, engine):
    (tmp_path / "outside").mkdir()

    def link():
        (root / "new").symlink_to(tmp_path / "outside")
        return True

    def body():
        files.write("new/a", "x")
        link()

    with pytest.raises(Aborted, match="has changed"), engine.transaction():
        body()
    (root / "new").unlink()

    def body(tx):
        files.write("new/a", "x")
        tx.require(link)  # after the file's own gate

    with pytest.raises(Stuck, match="Outside the root"), engine.transaction() as tx:
        body(tx)
    assert os.listdir(tmp_path / "outside") == []
    (root / "new").unlink()
    engine.resolve(2, "retry")
    assert (root / "new/a").read_text() == "x"


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("write", ["src", "x"], IsADirectoryError),
        ("write", ["", "x"], IsADirectoryError),
        ("write", ["new/", "x"], IsADirectoryError),
        ("write", ["queued", "x"], IsADirectoryError),
        ("write", ["src/app.py/a/b", "x"], NotADirectoryError),
        ("write", ["queued/file/a", "x"], NotADirectoryError),
        ("write", ["a", "\udc80"], UnicodeEncodeError),
        ("write", ["a", b"x"], TypeError),
        ("write", ["a", "x" * (17 << 20)], HithertoError),
        ("write", ["a\0", "x"], ValueError),
        ("write", ["\ud800", "x"], UnicodeEncodeError),
        ("write", ["new/" + "n" * 300, "x"], OSError),
        ("write", ["new/" * 1100 + "a", "x"], OSError),
        ("write", ["loop", "x"], OSError),
        ("write", ["pipe", "x"], OSError),
        ("read", ["pipe"], OSError),
        ("append", ["binary", "x"], UnicodeDecodeError),
        ("edit", ["src/app.py", "three", "x"], ValueError),
        ("edit", ["src/app.py", "o", "x"], ValueError),
        ("edit", ["queued/file", "", "x"], ValueError),
        ("delete", ["src"], IsADirectoryError),
        ("delete", ["gone"], FileNotFoundError),
        ("delete", ["link"], PermissionError),
        ("delete", ["gone/../link"], PermissionError),
    ],
)
def test_what_would_fail_raises_at_the_call(root, files, engine, name, arguments, error):
    os.mkfifo(root / "pipe")
    (root / "binary").write_bytes(b"\xff")
    (root / "link").symlink_to("src/app.py")
    (root / "loop").symlink_to("loop")
    before = tree(root)
    with engine.transaction():
        files.write("queued/file", "")
        with pytest.raises(error):
            getattr(files, name)(*arguments)
    assert tree(root) == {**before, "queued": False, "queued/file": b""}


def test_missing_permissions_raise_at_the_call(root, files, engine, monkeypatch):
    # The superuser may write anywhere, so go by the owner's bits.
    monkeypatch.setattr(os, "access", lambda path, _: bool(os.stat(path).st_mode & stat.S_IWUSR))
    (root / "locked").touch(0o444)
    (root / "src").chmod(0o555)
    with engine.transaction():
        for path in ("locked", "src/app.py", "src/new/a"):
            assert outcome(files, "write", [path, "x"]) is PermissionError
        assert outcome(files, "delete", ["src/app.py"]) is PermissionError
        assert files.read("locked") == ""
        files.delete("locked")
        files.write("locked", "new")
    (root / "src").chmod(0o755)
    assert (root / "locked").read_text() == "new"


def test_anothers_file_in_a_sticky_folder_raises_at_the_call(root, files, engine, monkeypatch):
    (root / "src").chmod(0o1777)
    monkeypatch.setattr(os, "geteuid", lambda: root.stat().st_uid + 1)
    with engine.transaction():
        assert outcome(files, "write", ["src/app.py", "x"]) is PermissionError
        assert outcome(files, "write", ["src/new", "x"]) is None


def test_mode_newlines_and_byte_order_mark_are_kept(root, files, engine):
    script = root / "run.sh"
    script.write_bytes(b"\xef\xbb\xbfa\r\nb\rc\n")
    script.chmod(0o751)
    (root / "link").symlink_to("run.sh")
    engine.run(lambda: (files.edit("link", "b", "é"), files.write("new", "")))
    assert script.read_bytes() == b"\xef\xbb\xbfa\r\n\xc3\xa9\rc\n"
    assert stat.S_IMODE(script.stat().st_mode) == 0o751
    assert (root / "link").is_symlink()
    assert (root / "new").stat().st_mode == (root / "src/app.py").stat().st_mode


def test_names_that_may_be_one_file_are_told_apart_by_the_disk_or_refused(root, files, engine):
    for read in (lambda: files.read("A"), lambda: files.write("A", "")):
        with pytest.raises(Aborted, match="cannot show"):
            engine.run(lambda read=read: (files.write("a", "x"), read()))
    with pytest.raises(Aborted, match="cannot show"):
        engine.run(lambda: (files.write("d/x", ""), files.write("D/y", ""), files.list_folder()))
    if (root / "SRC").exists():
        pytest.skip("this file system ignores case")
    for text in ("first", "second"):  # one of the two is on disk, and then both
        with engine.transaction():
            files.write("src/APP.py", text)
            assert files.read("src/app.py") == "one two"
            assert files.list_folder("src") == ["APP.py", "app.py"]


def test_the_file_is_synced_before_it_is_renamed_and_its_folders_after(
    root, files, engine, monkeypatch
):
    steps, replace, move = [], os.replace, disk.move
    monkeypatch.setattr(os, "fsync", lambda descriptor: steps.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", lambda *paths: steps.append(replace(*paths) or "rename"))
    monkeypatch.setattr(disk, "move", lambda *paths: steps.append(move(*paths) or "rename"))
    engine.run(lambda: (files.write("new/a", "x"), files.delete("src/app.py")))
    file, *folders = ((root / path).stat().st_ino for path in ("new/a", "new", ".", "src"))
    assert steps == [file, "rename", *folders[:2], "rename", folders[2]]


def test_a_full_disk_leaves_the_old_file_and_no_draft(root, files, engine, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = tree(root)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Stuck, match="No space"):
        engine.run(lambda: files.append("src/app.py", "!"))
    assert tree(root) == before


CRASH = """
import os, sys, hitherto
from hitherto.settlement.files import disk
files, real = hitherto.FileTools("."), disk.exchange
def crash(*paths):
    if sys.argv[1] == "after":
        real(*paths)
    os._exit(9)
disk.exchange = crash
engine = hitherto.Engine("../ledger.db", tools=files)
engine.run(lambda: (files.append("src/app.py", "!"), files.write("caf\\udce9", "new")))
"""


@pytest.mark.parametrize("moment", ["before", "after"])
def test_an_append_lands_once_across_a_crash_at_the_rename(tmp_path, root, files, moment):
    assert subprocess.run([sys.executable, "-c", CRASH, moment], cwd=root).returncode == 9
    ledger = tmp_path / "ledger.db"
    Engine(ledger, tools=files).close()
    assert tree(root) == {"src": False, "src/app.py": b"one two!", "caf\udce9": b"new"}
    assert {(call.state, call.error) for call in ledger_show(ledger, 1).calls} == {("done", "")}
    assert audit(ledger).result == "holds"


def test_two_roots_share_an_engine_under_names_that_last(tmp_path, root, files):
    inner = FileTools(root / "src")
    (tmp_path / "alias").symlink_to(root)
    names = [f"{verb}@{root}" for verb in ("stat", "read", "list", "write", "delete")]
    assert [tool.__name__ for tool in FileTools(tmp_path / "alias")] == names
    engine = Engine(":memory:", tools=[*files, *inner])
    engine.run(lambda: (files.write("a", "outer"), inner.write("a", "inner")))
    assert (root / "a").read_text() + (root / "src/a").read_text() == "outerinner"
    with pytest.raises(Aborted, match="cannot show"):
        engine.run(lambda: (inner.write("a", "again"), files.read("src/a")))


def test_the_root_must_be_a_folder(root):
    with pytest.raises(FileNotFoundError):
        FileTools(root / "gone")
    with pytest.raises(NotADirectoryError):
        FileTools(root / "src/app.py")


def test_a_change_outside_a_transaction_or_after_its_end_is_refused(root, files, engine):
    with pytest.raises(HithertoError, match="outside a transaction"):
        files.write("a", "x")
    with engine.transaction():
        straggler = contextvars.copy_context()
    with pytest.raises(Aborted, match="had committed"):
        straggler.run(files.write, "a", "x")
    assert not (root / "a").exists()


@pytest.mark.parametrize("in_savepoint", [False, True])
def test_a_second_edit_waits_between_the_first_ones_read_and_write(
    root, files, engine, monkeypatch, in_savepoint
):
    """The first is held after its read, until the second has ended or begun to wait."""
    arrived, require_room, rivals = threading.Event(), disk.require_room, []

    def second():
        with engine.transaction() if in_savepoint else contextlib.nullcontext():
            files.edit("src/app.py", "two", "2")
        arrived.set()

    def hold(*arguments):
        if not rivals:
            rivals.append(threading.Thread(target=context.run, args=[second]))
            rivals[0].start()
            arrived.wait()
        require_room(*arguments)

    waiter = BlockingDriver.waiter
    monkeypatch.setattr(BlockingDriver, "waiter", lambda driver: arrived.set() or waiter(driver))
    monkeypatch.setattr(disk, "require_room", hold)
    with engine.transaction():
        context = contextvars.copy_context()
        files.edit("src/app.py", "one", "1")
        rivals[0].join()
    assert (root / "src/app.py").read_text() == "1 2"


def test_parallel_appends_in_one_async_transaction_all_land(root, files, engine):
    async def main():
        async with engine.transaction():
            await asyncio.gather(*(asyncio.to_thread(files.append, "log", c) for c in "abcdefgh"))

    asyncio.run(main())
    assert sorted((root / "log").read_text()) == list("abcdefgh")


def test_parallel_runs_that_append_to_one_file_all_land(root, files, engine):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda c: engine.run(lambda: files.append("log", c)), "abcdefgh"))
    assert sorted((root / "log").read_text()) == list("abcdefgh")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["edit", "src/app.py", "one", "1"], ["edit", "src/../src/app.py", "two", "2"]),
        (["write", "a", "file"], ["write", "a/b", "under it"]),
        (["write", "a/b", "in a folder"], ["write", "a", "onto it"]),
        (["write", "src/new", ""], ["list_folder", "src"]),
    ],
)
def test_of_two_transactions_that_clash_the_later_is_stale(root, files, engine, first, second):
    copy = Direct(Path(shutil.copytree(root, root.with_name("copy"))))
    outcome(copy, first[0], first[1:])
    later, elsewhere = engine.transaction(), contextvars.Context()
    with engine.transaction():
        getattr(files, first[0])(*first[1:])
        elsewhere.run(later.__enter__)
        elsewhere.run(getattr(files, second[0]), *second[1:])
    with pytest.raises(Aborted, match="stale"):
        elsewhere.run(later.__exit__, None, None, None)
    assert tree(root) == tree(copy.root)


def test_of_two_plans_that_edit_one_file_only_the_winners_edit_lands(root, files, engine):
    plans = [lambda word=word: files.edit("src/app.py", word, "X") for word in ("one", "two")]
    engine.speculate(plans, choose=lambda _: 1)
    assert (root / "src/app.py").read_text() == "one X"
