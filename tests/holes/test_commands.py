"""`hitherto hole check`, the examples, and what an application's type checker sees."""

import json
import runpy
import subprocess
import sys

import pytest

from hitherto.holes import prompts
from tests.support import ROOT

SCOPE = """
from dataclasses import dataclass
@dataclass
class Item:
    n: int
def pay(item: Item) -> None:
    raise SystemExit("the snippet was run")
print("loading")
scope = {"items": [Item(1)], "pay": pay}
other = {"n": 1}
"""


@pytest.fixture
def check(cli, write):
    write("scope.py", SCOPE)

    def run(code, *options):
        return cli("hole", "check", write("code.py", code), *options)

    return run


def test_accepted_and_refused(check):
    done = check("pay(items[0])\nreturn items", "--scope", "scope.py", "--type", "list[Item]")
    assert (done.exit_code, done.stdout) == (0, "Accepted.\n")
    done = check("\nreturn items", "--scope", "scope.py:other", "--type", "int", "--json")
    fault = {"rule": "L5", "message": 'Name "items" is not defined', "line": 2, "column": 8}
    assert (done.exit_code, json.loads(done.stdout)) == (
        1,
        {"accepted": False, "diagnostics": [fault]},
    )


def test_standard_input(cli):
    done = cli("hole", "check", "-", "--type", "Literal['a']", stdin="return '\x1b[2J'")
    assert (done.exit_code, "\x1b" in done.stdout) == (1, False)
    assert done.stdout.startswith("<stdin>:1:8: ")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(check, encoding):
    done = check("\r\nx = 'é'\r\nreturn x\r\n".encode(encoding), "--type", "int")
    assert done.stdout.startswith("code.py:3:8: Incompatible return")


@pytest.mark.parametrize(
    ("code", "options", "says"),
    [
        (" \n", "--type int", "no code"),
        (b"return '\xe9'", "--type str", "code.py:1:9: the text is not UTF-8"),
        ("return 1", "--type Itme --scope scope.py", "did you mean `Item`"),
        ("return 1", "--type list[", "is not a type"),
        ("return 1", "--type 3", "cannot"),
        ("return 1", "--type [1]", "cannot"),
        ("return 1", "--type int --scope missing.py", "no such file"),
        ("return 1", "--type int --scope scope.py:othr", "did you mean `other`"),
    ],
)
def test_bad_input(check, code, options, says):
    done = check(code, *options.split())
    assert (done.exit_code, says in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("return 1", "return 1"),
        (
            "Sure!\r\n```Python\r\nreturn 1\r\n```\r\nUse it so:\r\n```python\r\nf()\r\n```",
            "return 1",
        ),
        ("```json\n{}\n```\n~~~\n    return 1\n~~~", "    return 1"),
        ("<think>\n```\nno\n```\n</think>\n```py\nreturn 1", "return 1"),
        ("```python\nreturn 1```", "return 1"),
        ("````python\nreturn '''\n```\n'''\n````", "return '''\n```\n'''"),
        ("return '''\n```\nx\n```\n'''", "return '''\n```\nx\n```\n'''"),
    ],
)
def test_code_is_found_in_a_reply(reply, code):
    assert prompts.code_in(reply) == code


EXAMPLES = {
    "tool_loop": "mail to ann: Order 1 is refunded.\nmail to eve: Order 3 is refunded.\ndone\n",
    "sub_agents": "published: On tea\nGreen tea brews at 80 degrees. Black tea needs 100.\n",
    "parallel_parts": "kettle: 2 of 3 glad\ntoaster: 0 of 1 glad\n",
    "planner": "1850 cents; planner calls: 1; worker calls: 3\n",
    "injection": 'refused: line 2: Name "transfer" is not defined\nfiled: Invoice 17 is for 40',
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, capsys):
    runpy.run_path(str(ROOT / "examples" / "holes" / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out.startswith(EXAMPLES[name])


APPLICATION = """
from typing import Literal, assert_type
from hitherto.holes import HoleError, agent, agent_async, evaluate, try_agent
assert_type(agent[int]("a"), int)
assert_type(evaluate[list[str] | None]("a"), list[str] | None)
Letter = Literal["a"]
assert_type(try_agent[Letter]("a"), Letter | HoleError)
async def main() -> None:
    assert_type(await agent_async[dict[str, int]]("a"), dict[str, int])
agent[int]("a", atempts=2)  # type: ignore[call-arg]
"""


@pytest.mark.slow
def test_a_type_checker_sees_the_result_as_its_type(tmp_path):
    (tmp_path / "application.py").write_text(APPLICATION)
    # The packages that only the implementation needs would take most of the time.
    skipped = "[mypy-mypy.*,openai.*,httpx2.*,pydantic.*,pydantic_monty.*,psycopg.*]"
    path = f"{ROOT / 'reference'}, {ROOT / 'spec'}"
    settings = f"strict = True\nfollow_imports = silent\nmypy_path = {path}"
    (tmp_path / "mypy.ini").write_text(f"[mypy]\n{settings}\n{skipped}\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy", "application.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_a_missing_extra_is_one_line():
    code = (
        "import sys; sys.modules['pydantic_monty'] = None; from hitherto.holes import evaluate; "
        "assert 'pydantic' not in sys.modules; evaluate[int]('return 1')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install '.[holes]'" in done.stderr.splitlines()[-1]
