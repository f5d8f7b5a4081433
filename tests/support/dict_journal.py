"""A store as a user would write it, from public names alone."""

from contextlib import asynccontextmanager

from bethink import Journal, StoreError, decode_entry, encode_entry


class DictJournal(Journal):
    def __init__(self):
        self.lines, self.writers = {}, {}

    @asynccontextmanager
    async def drive(self, run_id):
        async def write(*entries, durable=False):
            self.lines.setdefault(run_id, []).extend(list(map(encode_entry, entries)))

        if self.writers.setdefault(run_id, write) is not write:
            raise StoreError(f"run {run_id!r} is running now")
        try:
            yield write
        finally:
            del self.writers[run_id]

    async def read(self, run_id):
        return [decode_entry(line) for line in self.lines.get(run_id, [])]

    async def ids(self):
        return list(self.lines)

    async def delete(self, run_ids):
        for run_id in run_ids:
            if run_id in self.writers or run_id not in self.lines:
                raise StoreError(f"run {run_id!r} is running now, or does not exist")
        for run_id in run_ids:
            del self.lines[run_id]
