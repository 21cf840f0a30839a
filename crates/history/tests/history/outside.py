"""Holds a history, as DuckDB's views and pyarrow see it, against the documents of its sweeps.

Usage: outside.py HISTORY VIEWS.sql SWEEPS.jsonl NUMBER_OF_EVENTS
"""

import json
import math
import sys
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import duckdb
import pyarrow.parquet

history, views, documents, event_count = *map(Path, sys.argv[1:4]), int(sys.argv[4])

# By sweep, GUID and port. Nodes that share a GUID give several.
swept = defaultdict(list)
for sweep in map(json.loads, documents.read_text().splitlines()):
    for port in sweep["ports"] + sweep.get("management_ports", []):
        key = (datetime.fromisoformat(sweep["time"]), int(port["guid"], 16), port["port"])
        swept[key].append(port | {"rolled_up": "rolled_up_since" in sweep})


def totals_of(port):
    return port.get("counters", {}) | port.get("totals", {})


def columns(row, suffix):
    return {name.removesuffix(suffix): v for name, v in row.items() if name.endswith(suffix) and v is not None}


def compare(reader, rows, is_same):
    """Each swept port must have one row. A roll-up also has rows for links that were down at its end."""
    left = {key: list(ports) for key, ports in swept.items()}
    for row in rows:
        ports = left.get((row["time"], row["guid"], row["port"]), [])
        match = next((port for port in ports if is_same(row, port)), None)
        if match is not None:
            ports.remove(match)
        else:
            is_gone = (row["time"], row["guid"], row["port"]) not in swept
            assert row["rolled_up"] and is_gone, f"{reader}: {row} is none of {ports}"
    assert not any(left.values()), f"{reader} missed {[key for key in left if left[key]][:3]}"
    print(f"{reader}: {sum(map(len, swept.values()))} samples agree")


def is_same_in_view(row, port):
    if row["rolled_up"] and port["status"] != "ok":
        return True
    rates, expected = columns(row, "_per_second"), port.get("rates", {})
    return (
        row["reason"] == port.get("reason")
        and row["rolled_up"] == port["rolled_up"]
        and row["read_at"] == (datetime.fromisoformat(port["time"]) if "time" in port else None)
        and row["quality"] == port.get("link_quality")
        and columns(row, "_total") == totals_of(port)
        and all(set((row[flag] or "").split()) == set(port.get(flag, [])) for flag in ["saturated", "cleared"])
        and rates.keys() == expected.keys()
        and all(math.isclose(rates[name], expected[name], rel_tol=1e-6) for name in rates)
    )


database = duckdb.connect()
database.execute("SET TimeZone = 'Asia/Kolkata'")
database.execute(views.read_text())
compare("DuckDB", database.sql("FROM samples").to_arrow_table().to_pylist(), is_same_in_view)
assert database.sql("SELECT count(*) FROM events").fetchall() == [(event_count,)]
nameless = "SELECT count(*) FROM rises ASOF LEFT JOIN topology USING (guid, port, twin, time) WHERE name IS NULL"
assert database.sql(nameless).fetchall() == [(0,)]


def rows_by_the_manual():
    """The files as they lie, with nothing but the rules of docs/history.md."""
    last_sweep = 0
    files = (history / "samples").iterdir()
    for path in sorted(files, key=lambda path: (path.name[:12], -int(path.name[13:25]))):
        if int(path.name[13:25]) <= last_sweep:
            continue
        last_sweep, sums = int(path.name[13:25]), defaultdict(lambda: defaultdict(int))
        for row in pyarrow.parquet.ParquetFile(path).read().to_pylist():
            for name, less in columns(row, "_less_all").items():
                row[name] = less + (row.get(name.removeprefix("unicast_").removeprefix("per_vl0_")) or 0)
            running, totals = sums[row["guid"], row["port"], row.get("twin")], {}
            for name in counters:
                parts = [row[column] for column in [name, name + "_step"] if row.get(column) is not None]
                if parts:
                    totals[name] = running[name] = (running[name] + sum(parts)) % 2**64
            yield row | {"totals": totals, "rolled_up": "rollup" in path.name}


def is_same_in_file(row, port):
    return row["totals"] == totals_of(port) or (row["rolled_up"] and port["status"] != "ok")


counters = {name for ports in swept.values() for port in ports for name in totals_of(port)}
compare("pyarrow", rows_by_the_manual(), is_same_in_file)
for folder, least in [("topology", 2), ("events", event_count)]:
    assert pyarrow.parquet.read_table(history / folder).num_rows >= least
