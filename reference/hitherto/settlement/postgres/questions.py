"""What workflows have asked people, and the answers, on PostgreSQL."""

import hashlib
import json
from typing import Any

from hitherto.settlement.ledgers import questions
from hitherto.settlement.ledgers.rows import QuestionRow


def digest(run_as_json: str) -> str:
    """A run's name may be too long for an index."""
    return hashlib.sha256(run_as_json.encode()).hexdigest()


class Questions(questions.Questions):
    def _write(self, values: tuple[Any, ...]) -> None:
        insert = "INSERT INTO questions VALUES (?,?,?,?,?,?,?,?,?) ON CONFLICT (run_digest, id)"
        self._db.execute(f"{insert} {questions.UNLESS_ANSWERED}", (*values, digest(values[0])))

    def _find(self, run: str, condition: str, *values: str) -> list[QuestionRow]:
        where = f"run_digest = ? {condition} ORDER BY updated_at"
        return self._select(where, digest(json.dumps(run)), *values)
