"""What docs/architecture.md says of the source, where an import contract cannot hold it."""

import ast
import re
import sys
from pathlib import Path

import hitherto
from hitherto import Engine, irreversible
from tests.support import ROOT

PACKAGE = Path(hitherto.__file__).parent


def test_the_page_names_every_file_on_one_transactions_way(tmp_path):
    mail, seen = irreversible("mail/{to}", name="mail")(lambda to: None), set()

    def transact():
        with engine.transaction():
            mail("ann")

    with Engine(tmp_path / "ledger.db", tools=[mail]) as engine:
        transact()  # the first also starts the thread that keeps deadlines
        sys.setprofile(lambda frame, *_: seen.add(Path(frame.f_code.co_filename)))
        try:
            transact()
        finally:
            sys.setprofile(None)
    way = {str(f.relative_to(PACKAGE / "settlement")) for f in seen if f.is_relative_to(PACKAGE)}
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    section = page.split("## One tool call")[1].split("\n## ")[0]
    assert way == set(re.findall(r"`([\w/]+\.py)`", section))
    assert len(way) <= 13


def test_only_a_context_changes_its_own_fields():
    own = PACKAGE / "settlement" / "runtime" / "context.py"
    classes = [n for n in ast.parse(own.read_text("utf-8")).body if isinstance(n, ast.ClassDef)]
    fields = {
        getattr(node, "attr", None) or node.id
        for each in classes
        for node in ast.walk(each)
        if isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Store)
    }
    assert {"deadline", "failed_attempts"} <= fields
    users = [f for f in PACKAGE.rglob("*.py") if "runtime.context import" in f.read_text("utf-8")]
    assigned = [
        f"{file.name}: {ast.unparse(node)}"
        for file in users
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if node.attr in fields and re.search(r"(ctx|call|\])$", ast.unparse(node.value))
    ]
    assert assigned == []


def test_what_is_built_on_the_engine_does_not_reach_into_it():
    built = [
        f for top in ("holes", "integrations", "workflows") for f in (PACKAGE / top).rglob("*.py")
    ]
    assert [f.name for f in built if re.search(r"\._manager\b", f.read_text("utf-8"))] == []
