"""The audit, on a tiny project with each way of passing for proved."""

import shutil

import pytest

from hitherto_proofs.lean import checking, sources

HONEST = "theorem two : 1 + 1 = 2 := rfl"


def claims(lean, folder, lemma, **more_files):
    for name in ("Audit.lean", "lakefile.toml", "lake-manifest.json"):
        shutil.copy(sources.PROJECT / name, folder)
    files = {
        "Main": "def main : IO Unit := pure ()",
        "Hitherto": "import Hitherto.Claims",
        "Hitherto/Lemmas": lemma,
        "Hitherto/Claims": "import Hitherto.Lemmas\nnamespace Hitherto\n"
        "/-- One and one\n  are two. -/\ntheorem adds : 1 + 1 = 2 := two",
        **more_files,
    }
    (folder / "Hitherto").mkdir()
    for name, text in files.items():
        (folder / f"{name}.lean").write_text(text + "\n")
    return checking.claims(lean, lambda *_: None, folder)


def test_an_honest_project_passes(lean, tmp_path):
    theorem, audit = claims(lean, tmp_path, HONEST)
    assert (theorem.name, theorem.statement) == ("Hitherto.adds", "One and one are two.")
    assert (theorem.status, audit.status) == ("proved", "proved"), audit.detail


def refuting(text):
    return {
        "Hitherto": "import Hitherto.Claims\nimport Hitherto.Counterexamples",
        "Hitherto/Counterexamples": f"namespace Hitherto\n{text}",
    }


def test_a_claim_names_the_rules_that_it_needs(lean, tmp_path):
    more = refuting("theorem adds_needs_both_ones : ¬ 1 + 0 = 2 := by decide")
    theorem, audit = claims(lean, tmp_path, HONEST, **more)
    assert (theorem.status, audit.status) == ("proved", "proved"), audit.detail
    assert theorem.detail.endswith("it needs: both ones")


def test_a_counterexample_must_be_proved_and_of_a_claim(lean, tmp_path):
    more = refuting(
        "theorem subs_needs_x : ¬ 1 = 2 := by decide\n/-\ntheorem adds_needs_y : False -/"
    )
    theorem, audit = claims(lean, tmp_path, HONEST, **more)
    assert (theorem.status, audit.status) == ("failed", "failed")
    assert "there is no theorem Hitherto.adds_needs_y" in audit.detail
    assert "Hitherto.subs_needs_x is of no claim" in audit.detail


def test_a_sorry_fails_the_build(lean, tmp_path):
    theorem, audit = claims(lean, tmp_path, f"{HONEST}\nexample : False := sorry")
    assert (theorem.status, audit.status) == ("failed", "failed")
    assert "sorry" in audit.detail


def test_what_the_build_lets_through_fails_the_audit(lean, tmp_path):
    lemmas = """
set_option warn.sorry false in
theorem two : 1 + 1 = 2 := sorry
private axiom unused : False
theorem computed : 10 * 10 = 100 := by native_decide
def fast (_ : Nat) : Nat := 0
@[implemented_by fast] def slow (n : Nat) : Nat := n
"""
    more = {
        "Hitherto/Stray": "theorem never_built : False := by trivial",
        "Hitherto/Claims": "import Hitherto.Lemmas\n/- /-- False. -/ theorem gone : False -/",
    }
    theorem, audit = claims(lean, tmp_path, lemmas, **more)
    assert (theorem.status, audit.status) == ("failed", "failed")
    for part in (
        "rests on the axiom sorryAx",
        "unused",
        "computed",
        "slow is replaced",
        "Hitherto/Stray.lean is not imported",
        "there is no theorem Hitherto.gone",
    ):
        assert part in audit.detail


def test_a_proof_that_skipped_the_kernel_fails_the_replay(lean, tmp_path):
    lemmas = f"""import Lean
{HONEST}
open Lean in
set_option debug.skipKernelTC true in
run_meta addDecl (.thmDecl ⟨⟨`forged, [], .const ``False []⟩, .const ``True.intro [], [`forged]⟩)
"""
    assert "replay failed" in claims(lean, tmp_path, lemmas)[1].detail


@pytest.mark.parametrize("version", [None, "4.32.0"])
def test_without_lean_nothing_is_run(cli, tmp_path, monkeypatch, version):
    for name in ("lean", "lake") if version else ():
        (tmp_path / name).write_text(f"#!/bin/sh\necho 'Lean (version {version}, Release)'\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HITHERTO_CACHE", str(tmp_path / "cache"))
    result = cli("prove", "--lean")
    assert (result.exit_code, "PROVED" in result.stdout) == (3, False)
    assert "--install-lean" in result.stdout
    assert "--install-lean" in cli("conform", "lean").stderr
    assert not (tmp_path / "cache").exists()
