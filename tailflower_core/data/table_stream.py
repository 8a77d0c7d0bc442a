"""Unlabelled tables for prediction, a block at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tailflower_core.data.column_roles import role_by_name
from tailflower_core.data.encoding import RowEncoder
from tailflower_core.data.header import TableFile
from tailflower_core.data.names import key_of
from tailflower_core.data.opened import Chunk
from tailflower_core.data.schema import Schema
from tailflower_core.data.table_columns import FIT_THE_SCHEMA, named_blocks, require_columns
from tailflower_core.data.table_files import open_table

_CHUNK_VALUES = 4_000_000


def stream_tables(
    path: Path, files: Sequence[Path], schema: Schema, notes: list[str]
) -> Iterator[Chunk]:
    features = [column.name for column in schema.columns]
    tables = [open_table(file, set(map(key_of, features)), notes) for file in files]
    for table in tables:
        require_columns(table, features, FIT_THE_SCHEMA)
    echoed = {key_of(name): name for table in tables[::-1] for name in _identifiers(table, schema)}
    encoder = RowEncoder(schema)
    for table in tables:
        for block in named_blocks(table, notes, max(_CHUNK_VALUES // schema.input_shape[0], 1)):
            rows = len(block.places)
            identifiers = {"file": [table.path.name] * rows} if path.is_dir() else {}
            for key, name in echoed.items():
                has_it = key in block.positions
                identifiers[name] = (
                    block.text(key).fill_null("").to_pylist() if has_it else [""] * rows
                )
            yield Chunk(encoder.encode(block.cells, block.places), identifiers)
    notes += encoder.notes()


def _identifiers(table: TableFile, schema: Schema) -> list[str]:
    known = set(map(key_of, schema.identifiers))
    used = {key_of(name) for name in (*schema.label_columns, *(c.name for c in schema.columns))}
    return [
        name
        for name in table.header
        if key_of(name) in known or (role_by_name(name) and key_of(name) not in used)
    ]
