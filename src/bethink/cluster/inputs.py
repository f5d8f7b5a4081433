"""A queued run's files and history. They are too large for Temporal, so they wait in the store."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bethink.core import chat_format
from bethink.core.errors import SetupError
from bethink.core.messages import Json, digest, storable
from bethink.journal.postgres import PostgresJournal
from bethink.runner.attachments import Attachment, attach, contents
from bethink.runtime.job import Job

History = Sequence[Mapping[str, Json]] | None

_KEEP = """
WITH abandoned AS (
    DELETE FROM queued_inputs WHERE at < now() - interval '30 days' AND key <> %(key)s
)
INSERT INTO queued_inputs (key, data) VALUES (%(key)s, %(data)s)
ON CONFLICT (key) DO UPDATE SET at = now()
"""


def packed(job: Job, files: Iterable[Attachment], history: History) -> str:
    """Empty if there are none. What a worker would refuse is refused here. It blocks."""
    if chat_format.read(history or ()) and job.after:
        raise SetupError("give history or after, but not both: after has a history of its own")
    attach(job.task, read := list(contents(files)))
    encoded = [(name, base64.b64encode(data).decode()) for name, data in read]
    return json.dumps([encoded, storable(history or [])]) if read or history else ""


async def keep(journal: PostgresJournal, run_id: str, data: str) -> str:
    """Gives their key."""
    values = {"key": digest(run_id, data), "data": data}
    await journal.database.upgrade()
    await journal.database.run(lambda db: db.execute(_KEEP, values))
    return values["key"]


async def load(journal: PostgresJournal, run_id: str, key: str) -> dict[str, Any]:
    """As arguments of `Agent.run`. A run that has begun has them in its journal, and needs none."""
    query = "SELECT data FROM queued_inputs WHERE key = %s"
    row = await journal.database.run(lambda db: db.execute(query, [key]).fetchone())
    if not (row or await journal.read(run_id)):
        raise SetupError("its files and history are no longer in the store: submit it again")
    files, history = json.loads(row[0]) if row else ([], [])
    return {"files": [(name, base64.b64decode(data)) for name, data in files], "history": history}


async def drop(journal: PostgresJournal, key: str) -> None:
    query = "DELETE FROM queued_inputs WHERE key = %s"
    await journal.database.run(lambda db: db.execute(query, [key]))
