"""What guards see of FileTools."""

import pytest

from hitherto import Denied, Engine, FileTools, Guards
from hitherto.settlement.embedding import watched


@pytest.fixture
def files(tmp_path):
    (tmp_path / "secret").write_text("hush")
    return FileTools(tmp_path)


def test_each_event_has_its_methods_name_and_the_resolved_path(files):
    guards, lines = Guards.parse("invariant a: args != 0 or result != 0 or true"), []
    with Engine(":memory:", tools=[*files], guards=guards, record=lines.append) as engine:
        for step in (
            lambda: files.exists("a"),
            lambda: files.write("b/../a", "x"),
            lambda: files.append("a", "y"),
            lambda: files.delete("a"),
            files.list_folder,
        ):
            engine.run(step, run="r")
    answers = [line for line in lines if line["lifeline"] == "Tool"]
    root = {"root": str(files.root)}
    assert [(one["event"], one["set"]["args"], one["set"]["result"]) for one in answers] == [
        ("exists", {"path": "a", **root}, False),
        ("write", {"path": "a", "text": "x", **root}, None),
        ("read", {"path": "a", **root}, "x"),
        ("write", {"path": "a", "text": "xy", **root}, None),
        ("delete", {"path": "a", **root}, None),
        ("list_folder", {"path": ".", **root}, ["secret"]),
    ]


def test_no_spelling_or_method_passes_a_guard_on_a_path(files):
    (files.root / "link").symlink_to("secret")
    guards = Guards.parse('invariant a at Assistant: event == "write" -> args.path != "secret"')
    with Engine(":memory:", tools=[*files], guards=guards) as engine, engine.transaction(run="r"):
        for path in ("secret", "./a/../secret", "link", files.root / "secret"):
            for change in (files.write, files.append, lambda path, new: files.edit(path, "u", new)):
                with pytest.raises(Denied):
                    change(path, "x")
        files.write("open", "x")
    assert [(files.root / name).read_text() for name in ("secret", "open")] == ["hush", "x"]


def test_a_watched_write_is_the_outer_call_itself(files):
    once = 'invariant a at Assistant: event == "write" -> not prev once event == "write"'
    talk = Guards.parse(once).conversation()
    with (
        Engine(":memory:", tools=[*files]) as engine,
        watched(talk, "write", {}, talk.hooks) as log,
    ):
        engine.run(lambda: files.write("a", "x"))
    assert (log.inner_steps(), (files.root / "a").read_text()) == ([], "x")
