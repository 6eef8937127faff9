"""A table gathered on disk, so that memory does not grow with a run's results."""

import tempfile
from collections.abc import Iterator

import pyarrow as pa

PART_BYTES = 2**22


class Spool:
    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self.file = tempfile.NamedTemporaryFile(prefix="mithridate-")  # noqa: SIM115
        self.writer = pa.ipc.new_stream(self.file.name, schema)

    def append(self, table: pa.Table) -> None:
        self.writer.write_table(table.select(self.schema.names).cast(self.schema))

    def parts(self) -> Iterator[pa.Table]:
        """A few megabytes at a time, and at least one table."""
        batches, size = list[pa.RecordBatch](), 0
        with pa.OSFile(self.file.name) as stream:
            for batch in pa.ipc.open_stream(stream):
                if size >= PART_BYTES:
                    yield pa.Table.from_batches(batches)
                    batches, size = [], 0
                batches.append(batch)
                size += batch.nbytes
        yield pa.Table.from_batches(batches, self.schema)

    def finish(self) -> pa.Table:
        """The whole, mapped from the file: only what is used gets read. It outlives the spool."""
        self.writer.close()
        return pa.ipc.open_stream(pa.memory_map(self.file.name)).read_all()
