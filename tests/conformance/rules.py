"""The rules that cases cite. `python -m tests.conformance.rules` rewrites the packaged copy."""

import json
import re

from tests.support import ROOT

PACKAGED = ROOT / "spec" / "hitherto_spec" / "rules.json"


def rules(*pages):
    """The first paragraph of each."""
    text = "\n\n".join((ROOT / "spec" / f"{page}.md").read_text("utf-8") for page in pages)
    found = re.findall(r"^\*\*([A-Z]\d+)\.(.+?)(?:\n\n|\Z)", text, re.M | re.S)
    return {rule: " ".join(words.replace("**", "").split()) for rule, words in found}


def citable():
    return rules("guards", "traces", "monitor", "settlement", "conversations")


if __name__ == "__main__":
    PACKAGED.write_text(json.dumps(citable(), indent=0) + "\n")
