"""The TOML file: its errors, its templates, and its draft."""

import json
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import types

from hitherto import HithertoError
from hitherto.integrations import mcp
from hitherto.integrations.mcp import config, messages, scaffold, templates
from hitherto_checker import ledger_list
from tests.integrations.mcp.support import BOOK, MAIL, OLD, PRICE, status
from tests.support import ROOT

GOOD = """\
version = 1
ledger = "proxy.db"
[server]
command = ["python", "hotel.py"]
[tools.book]
class = "reversible"
scopes = ["room/{args.room}"]
undo = { tool = "unbook", arguments = { id = "{result.id}" } }
"""
END = '}" } }\n'
GUARDED = 'guard = "may"\n[guards]\nfile = "g.cpl"\n'


@pytest.mark.parametrize(
    ("old", "new", "place", "said"),
    [
        ("version = 1", "version = 2", "1:1", "upgrade hitherto"),
        ('ledger = "proxy.db"', "", "1:1", "has no `ledger`"),
        ('"proxy.db"', "7", "2:1", "must be a string"),
        ("[server]", "[server", "3:8", "this is not TOML"),
        ("[server]", "[Server]", "3:2", "did you mean `server`?"),
        ('["python", "hotel.py"]', '"python hotel.py"', "4:1", "no shell reads it"),
        ('command = ["python", "hotel.py"]', 'url = "ftp://x"', "4:1", "no HTTP address"),
        ("[server]", '[server]\nenv.A = "${NO_SUCH_VARIABLE}"', "4:5", "is not set"),
        ("class", "kind", "6:1", "unknown key `kind` in [tools.book]"),
        ('"reversible"', '"Reversible"', "6:1", "did you mean `reversible`?"),
        ('"reversible"', '"read"', "8:1", "only for a reversible tool"),
        ("undo =", "# undo =", "5:8", "has no `undo`"),
        ('["room/{args.room}"]', "[]", "7:1", "needs a scope"),
        ("{args.room}", "{room}", "7:1", "did you mean `{args.room}`?"),
        ("{args.room}", "{args.room", "7:1", "a stray `{`"),
        ("{args.room}", "*", "7:1", "has a wildcard"),
        ("{result.id}", "{before.id}", "8:41", "is not known here"),
        ('"{result.id}"', "2026-01-01", "8:41", "not a JSON value"),
        (END, END + 'not_done = ["("]', "9:1", "a bad regex"),
        (END, END + "not_done = [-32603]", "9:1", "also the code of a lost reply"),
        (END, END + 'idempotent = "no"', "9:1", "true or false"),
        (END, END + "tries = 0", "9:1", "1 or more"),
        (END, END + "tries = true", "9:1", "a whole number"),
        (END, END + 'key_argument = ""', "9:1", "not empty"),
        (END, END + 'guard = "a\\u0000"', "9:1", "no NUL"),
        (END, END + "not_done = [1.5]", "9:1", "a list of regexes"),
        (END, END + "lookup = 7", "9:1", "must be a table"),
        (END, END + "lookup = {}", "9:1", 'add `tool = "NAME"`'),
        (END, END + 'lookup = { tool = "a", undone = true }', "9:24", "unknown key `undone`"),
        (END, END + "[transaction]\nends = 1", "10:1", "one of call, tool, explicit"),
        (END, END + "[listen]\nhosts = [1]", "10:1", "a list of strings"),
        (END, END + "[listen]\nidle = true", "10:1", "a number of seconds"),
        (END, END + 'guard = "g"', "9:1", "there is no guard file"),
        (END, END + 'guard = "mayy"\n[guards]\nfile = "g.cpl"', "9:1", "did you mean `may`?"),
        (END, END + '[guards]\nfile = "none.cpl"', "10:1", "none.cpl"),
        (END, END + '[guards]\nfile = "g.cpl"\ncaller = "assistant"', "11:1", "another lifeline"),
        (END, END + '[guards]\nfile = "g.cpl"\nkey_env = "SHORT"', "11:1", "shorter than 16"),
        (END, END + '[transaction]\nends = "tool"\ncommit = "bok"', "11:1", "mean `book`?"),
        (END, END + '[transaction]\nends = "explicit"\nabort = "book"', "11:1", "two tools"),
        (END, END + '[guards]\nfile = "g.cpl"\nruns = "all"', "11:1", "one of session, shared"),
        (END, END + 'guard = "may"\n[guards]\nfile = "past.cpl"', "10:2", 'with `runs = "shared"`'),
        (END, END + GUARDED + "context.day = 2026-01-01", "12:9", "put a date in quotes"),
        (END, END + GUARDED + 'mode = "watch"', "12:1", "one of enforce, observe"),
        (END, END + 'server = "shop"', "9:1", "there is no server `shop`"),
        (END, END + '[servers.a]\nurl = "http://a"', "3:2", "cannot go with [servers]"),
        ("[server]", '[servers."a.b"]', "3:10", "only letters, digits"),
        ("[server]", '[servers.a]\ncommand = ["a"]\n[servers.b]', "7:8", 'add `server = "a"`'),
        (END, END + 'before = { tool = "a", absent = true }', "8:1", "has no `if_absent`"),
        ('"unbook",', '"unbook", if_absent.tool = "a",', "8:27", "needs `absent` in `before`"),
        ('"proxy.db"', '"${SHORT}"', "2:1", "must be a postgresql:// URL"),
        (END, END + "[transaction]\ntimeout = nan", "10:1", "a number of seconds"),
        (END, END + '[transaction]\ncommit = "done"', "10:1", 'needs `ends = "explicit"`'),
    ],
)
def test_a_bad_file_gets_a_located_error(cli, write, monkeypatch, old, new, place, said):
    monkeypatch.setenv("SHORT", "secret")
    write("g.cpl", "guard may at Assistant: true")
    write("past.cpl", 'guard may at Assistant: once event == "book"')
    result = cli("mcp", write("proxy.toml", GOOD.replace(old, new, 1)))
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith(f"error: proxy.toml:{place}: ")
    assert said in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tools", "line", "said"),
    [
        (PRICE.replace("tools.price", "tools.prices"), 6, "did you mean `price`?"),
        (PRICE.replace("args.room", "args.rooms"), 8, "did you mean `room`?"),
        (BOOK.replace('"unbook"', '"cancel"'), 10, "the server has no tool `cancel`"),
        (BOOK.replace("result.id", "result.number"), 10, "is not in the result of `book`"),
        (BOOK.replace('id = "{result.id}"', ""), 10, "`unbook` needs `id`"),
        (MAIL + 'key_argument = "token"', 9, "`mail` has no argument `token`"),
        (MAIL + 'lookup = { tool = "was_mailed", arguments.key = "{key}" }', 9, "{result.result}"),
    ],
)
def test_a_file_that_does_not_fit_the_server(world, cli, tools, line, said):
    world.configure(tools)
    result = cli("mcp", world.config, "--listen", "0")
    assert (result.exit_code, said in result.stderr) == (2, True)
    assert f"proxy.toml:{line}:" in result.stderr
    assert not world.ledger.exists()


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["./no-such-server"], "cannot start the server"),
        ([sys.executable, "-S", "-c", ""], "the server has exited"),
        ([sys.executable, "-S", "-c", "import sys; sys.stdin.read()"], "did not list its tools"),
    ],
)
def test_a_server_that_does_not_work(world, cli, command, said):
    world.configure("timeout = 0.3\n" * ("list" in said) + PRICE, command=command)
    result = cli("mcp", world.config)
    assert (result.exit_code, said in result.stderr) == (2, True)
    assert "proxy.toml:3:" in result.stderr


@pytest.mark.parametrize(
    "arguments", [[], ["a", "b"], ["--init"], ["--init", "--listen", "0", "a"], ["none.toml"]]
)
def test_wrong_arguments(cli, arguments):
    result = cli("mcp", *arguments)
    assert (result.exit_code, result.stdout, "hint: " in result.stderr) == (2, "", True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(write, encoding):
    loaded = config.load(write("proxy.toml", GOOD.replace("\n", "\r\n\r\n").encode(encoding)))
    assert loaded.rules["book"].scopes({"room": 12}) == [("room", "12")]


@given(st.integers(0, len(GOOD)), st.integers(0, 9), st.text("[]{}\"'=.,#\n\\ a1", max_size=4))
def test_a_mangled_file_raises_only_a_located_error(tmp_path, at, cut, junk):
    (tmp_path / "proxy.toml").write_text(GOOD[:at] + junk + GOOD[at + cut :])
    try:
        assert config.load(tmp_path / "proxy.toml").rules
    except HithertoError as error:
        assert error.line  # noqa: PT017


@pytest.mark.parametrize(
    ("value", "scopes"),
    [
        ("a/b", [("room", "a/b", "bed")]),
        (12.0, [("room", "12", "bed")]),
        ([1, "2"], [("room", "1", "bed"), ("room", "2", "bed")]),
        *((vague, [("room",)]) for vague in (None, {}, [], [[1]], list(range(2000)))),
    ],
)
def test_a_scope_widens_where_its_argument_is_vague(value, scopes):
    template = templates.segments("room/{args.room}/bed")
    assert templates.scopes(template, {"room": value}) == scopes
    assert templates.scopes(template, {}) == [("room",)]


@pytest.mark.anyio
async def test_the_draft_is_safe_as_it_stands(world):
    drafted = await mcp.draft(world.url, headers={"x-world": str(world.folder)})
    tools = tomllib.loads(drafted)["tools"]
    assert {"price", "book", "mail"} <= tools.keys()
    assert all(tool == {"class": "irreversible", "scopes": ["/"]} for tool in tools.values())
    assert "The server hints that it only reads" in drafted
    assert '# runs = "shared"' in drafted
    assert world["call"] == []

    world.config.write_text(drafted)
    async with world.client() as client:
        assert status(await client.call_tool("mail", {"to": "ann"})) == "committed"
        assert status(await client.call_tool("mail", {"to": "nobody"})) == "stuck"
        assert status(await client.call_tool("mail", {"to": "nobody"})) == "refused"
    assert (world["call"], ledger_list(world.folder / "mcp.db").stuck) == (["mail", "mail"], 1)


@pytest.mark.anyio
async def test_a_servers_odd_words_stay_text(world, write):
    names = ["a.b", 'x"]\\', "[tools.y]", "{args.z}", "né 😀", "#", "commit"]
    words = 'One.\nclass = "read"\r[tools.z]\u2028\x1b[2J\x7f\ud800 """'
    schema = {"type": "object", "properties": {words: {}}}
    tools = [{"name": name, "description": words, "inputSchema": schema} for name in names]
    tools += [{"name": "a\nb"}, {"name": ""}, {"name": 7}, None]
    tools += [{"name": "slow", "execution": {"taskSupport": "required"}}]
    drafted = await mcp.draft([*OLD, write("tools.json", json.dumps(tools))])
    assert all(line.isprintable() for line in drafted.split("\n"))
    assert drafted.count("is left out") == 3
    entry = {"class": "irreversible", "scopes": ["/"]}
    assert tomllib.loads(drafted)["tools"] == dict.fromkeys(names, entry)

    world.config.write_text(drafted, "utf-8")
    async with world.client(validate_tool_results=False) as client:
        for name in names:
            assert status(await client.call_tool(name)) == "committed"
    assert world["call"] == names


@given(st.text())
def test_any_text_is_quoted_rightly(word):
    line = f"{scaffold._key(word)} = {scaffold._string(word)} {scaffold._comment(word)}"
    assert tomllib.loads(line) == {word: word}


def test_init_from_the_command_line(world, cli, write, monkeypatch):
    result = cli("mcp", "--init", "--", *OLD)
    assert (result.exit_code, tomllib.loads(result.stdout)["server"]) == (0, {"command": OLD})

    monkeypatch.setenv("WORLD", str(world.folder))
    result = cli("mcp", "--init", world.url, "--header", "x-world: ${WORLD}")
    server = {"url": world.url, "headers": {"x-world": "${WORLD}"}}
    assert (result.exit_code, tomllib.loads(result.stdout)["server"]) == (0, server)


def test_the_protocols_constants_are_the_librarys():
    """They are written out, so that standard streams need not wait for the library's import."""
    for name in ("PARSE_ERROR", "INVALID_REQUEST", "METHOD_NOT_FOUND", "INVALID_PARAMS"):
        assert getattr(messages, name) == getattr(types, name)
    assert messages.INTERNAL_ERROR == types.INTERNAL_ERROR
    assert messages.CONNECTION_CLOSED == types.CONNECTION_CLOSED
    assert messages.SESSIONLESS_REVISION in types.version.MODERN_PROTOCOL_VERSIONS
    assert messages.HANDSHAKE_REVISION in types.version.HANDSHAKE_PROTOCOL_VERSIONS


@pytest.mark.slow
def test_the_example():
    script = ROOT / "examples" / "mcp" / "agent.py"
    shown = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert "this call was not made. may_book is false" in shown.stdout
    assert [line for line in shown.stdout.splitlines() if line.startswith("The hotel")] == [
        'The hotel: {"rooms": {}, "outbox": []}',
        'The hotel: {"rooms": {"14": "ann"}, "outbox": ["ann: You have room 14."]}',
    ]
