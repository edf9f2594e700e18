"""A ledger that ends with its process. Nothing will recover from it, so it keeps only run keys."""

import uuid

from hitherto.settlement.ledgers.rows import QuestionRow, Resolution, TransactionRow


class MemoryLedger:
    def __init__(self) -> None:
        self.id = uuid.uuid4().hex
        self.name = ":memory:"
        self.opening = self.first_epoch = 1
        self.durable = False
        self._results: dict[str, str] = {}

    def unsettled(self) -> list[TransactionRow]:
        return []

    def reserve(self, epoch: int) -> None:
        pass

    def write(self, rows: list[TransactionRow]) -> None:
        for row in rows:
            if row.key is not None and row.reason == "declined":
                self._results.pop(row.key, None)
            elif row.key is not None and row.result is not None:
                self._results[row.key] = row.result

    def result_of(self, key: str) -> str | None:
        return self._results.get(key)

    def resolutions(self) -> list[Resolution]:
        return []

    def offer(self, resolution: Resolution) -> Resolution:
        return resolution

    def question(self, run: str, id_: str) -> QuestionRow | None:
        return None

    def put_question(self, row: QuestionRow) -> None:
        pass

    def close(self, next_epoch: int | None) -> None:
        self._results.clear()
