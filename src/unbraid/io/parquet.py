"""Reading Parquet files."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from unbraid._limits import check_declared
from unbraid.io.request import Request
from unbraid.io.sheet import Column, Sheet, check_table_shape, parsing, typed_column
from unbraid.io.spool import is_large, spool


def read_parquet(path: Path, request: Request) -> Sheet:
    label, size = str(path), path.stat().st_size
    with (
        parsing(path, "Parquet"),
        path.open("rb") as source,
        pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False) as file,
    ):
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        n_rows = max(file.metadata.num_rows, sum(group.num_rows for group in groups))
        check_table_shape(label, (n_rows, file.metadata.num_columns))
        check_declared(label, (n_rows, file.metadata.num_columns), 8, size, on_disk=True)
        unpacked = sum(group.total_byte_size for group in groups)
        check_declared(label, [unpacked // 8], 8, size, on_disk=True)
        plain = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        if is_large(n_rows, len(plain)):
            found = [_long_column(label, file, name) for name in plain]
        else:
            table = file.read(plain, use_threads=False)
            found = list(map(_column, [label] * table.num_columns, table.column_names, table))
        pandas = json.loads((file.schema_arrow.metadata or {}).get(b"pandas", b"{}"))
        index = pandas.get("index_columns", [])
        columns = [_as_index(column) if column.name in index else column for column in found]
        # pandas stores an evenly spaced index as its two ends.
        columns += [
            _as_index(Column(str(e["name"]), e["start"] + e["step"] * np.arange(n_rows)))
            for e in index
            if isinstance(e, dict) and e["name"] is not None
        ]
        nested = [name for name in file.schema_arrow.names if name not in plain]
    notes = [f"{path}: left out {name!r}, which holds lists or records." for name in nested]
    return Sheet(label, columns, True, notes=notes)


def _as_index(column: Column) -> Column:
    name = "index" if column.name == "__index_level_0__" else column.name
    return replace(column, name=name, is_index=True)


def _long_column(label: str, file: pq.ParquetFile, name: str) -> Column:
    """Numbers and instants go to a temporary file, a batch at a time."""

    def batches() -> Iterator[pa.ChunkedArray]:
        for batch in file.iter_batches(2**20, columns=[name], use_threads=False):
            yield pa.chunked_array([batch.column(0)])

    kind = file.schema_arrow.field(name).type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_timestamp(kind):
        kind = pa.timestamp(kind.unit)  # in UTC
    elif pa.types.is_integer(kind) and any(batch.null_count for batch in batches()):
        kind = pa.float64()
    pieces = (_column(label, name, batch.cast(kind, safe=False)).values for batch in batches())
    if (first := next(pieces)).dtype != object:
        return Column(name, spool(chain([first], pieces)))
    return Column(name, np.concatenate([first, *pieces]))


def _column(label: str, name: str, values: pa.ChunkedArray) -> Column:
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    kind = values.type
    if pa.types.is_timestamp(kind) and kind.tz:
        instants = values.cast(pa.timestamp(kind.unit)).to_numpy()
        spelled = np.datetime_as_string(instants, timezone="UTC").astype(object)
        return Column(name, instants, spelled)
    if pa.types.is_decimal(kind) or pa.types.is_null(kind) or pa.types.is_boolean(kind):
        values = values.cast(pa.float64())
    return typed_column(label, name, values.to_numpy())
