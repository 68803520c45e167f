"""Random tables, saved in every format with ordinary damage, through the gate.

Each table misses its goal of 5%, and each kind of damage falls on the wrong answers
where it can, so that to lose or to merge what is damaged would give a pass.
"""

import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest

from pbgd_lit import Certificate

pytestmark = pytest.mark.filterwarnings("ignore:The certificate is withdrawn")

PLAIN_CLASSES = [(0, 1), (-1, 1), ("ill", "well"), ("a b", "c, d", "é"), (1, 2, 3)]
# A wrong answer is the next class, so it is between the first two that a merge helps.
CLOSE_CLASSES = [
    ("250", "250.0", "401"),
    ("010", "10"),
    ("1.10", "1.1", "2.1"),
    ("0,1", "0.1"),
    ("1e3", "1000"),
    ("+1", "01"),
    ("a", "A"),
    (10**17 + 1, 10**17 + 2),
    (str(10**25 + 1), str(10**25 + 2)),
    ("N/A", "yes", "no"),
    ("null", "1", "2"),
    ("?", "x"),
    ("None", "some"),
    ("#1", "#2"),
    ("Total", "Partial"),
    ("5%", "0.05"),
]


def table_of(classes, rng):
    """Make rows whose errors, 12% of all or more, are all on the first class."""
    n = int(rng.integers(300, 700))
    truth = rng.integers(len(classes), size=n)
    wrong = (truth == 0) & (rng.random(n) < 0.15 * len(classes))
    names = np.array(classes, dtype=object)
    columns = {
        "id": np.arange(n),
        "remark": rng.choice(["fine", "too slow", "late again"], n).astype(object),
        "truth": names[truth],
        "answer": names[truth + wrong],
    }
    kept = ["truth", "answer", *rng.choice(["id", "remark"], rng.integers(3), False)]
    assert wrong.mean() > 0.08
    return pd.DataFrame(columns)[rng.permutation(kept)], wrong


def no_answers(table, wrong, rng):
    gap = rng.choice([None, "", "NA", "nan", "timed out"])
    table["answer"] = np.where(wrong, gap, table.answer.astype(object))


def no_labels_where_wrong(table, wrong, rng):
    table["score"] = np.where(wrong, 0.55, 0.95)  # some column must give it away
    table["truth"] = np.where(wrong, None, table.truth.astype(object))


def stray_quotes(table, wrong, rng):
    errors_last = np.argsort(wrong, kind="stable")
    for name in table:
        table[name] = table[name].iloc[errors_last].set_axis(table.index)
    table["remark"] = "fine"
    table.iloc[-wrong.sum(), table.columns.get_loc("remark")] = '"It broke'
    table.iloc[-1, table.columns.get_loc("remark")] = rng.choice(['27"', "no end"])


def hashes(table, wrong, rng):
    table.insert(0, "ticket", np.where(wrong, "# urgent", "routine"))


def padded(table, wrong, rng):
    table["answer"] = [f" {cell} " if cell else cell for cell in table.answer]


def recased(table, wrong, rng):
    change = rng.choice([str.upper, str.title])
    table["answer"] = [change(c) if isinstance(c, str) else c for c in table.answer]


def as_floats(table, wrong, rng):
    name = rng.choice(["truth", "answer"])
    table[name] = [float(c) if isinstance(c, int) else c for c in table[name]]


HARMLESS = [padded, recased, as_floats, hashes]
HARMFUL = [no_answers, no_labels_where_wrong, stray_quotes]


def rows_of(table):
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()


def delimited(table, rng, careless):
    separator, stream = rng.choice(list(",;\t|")), io.StringIO()
    rows = [list(table), *rows_of(table)]
    if careless and rng.random() < 0.6:  # as print writes them, without the last gaps
        for row in rows:
            cells = ["" if cell is None else str(cell) for cell in row]
            print(separator.join(cells).rstrip(separator), file=stream)
    else:
        quoting = int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
        writer = csv.writer(
            stream, delimiter=separator, quoting=quoting, lineterminator="\n"
        )
        writer.writerows(rows)
    above = rng.choice(["", "", "Results of May\n\n", "# made by eval.py\n"])
    below = rng.choice(["", "", "\n\n", "\nEnd of the report\n"])
    text = (above + stream.getvalue() + below).replace("\n", rng.choice(["\n", "\r\n"]))
    data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    return gzip.compress(data) if rng.random() < 0.2 else data


def json_lines(table, rng, careless):
    records = (dict(zip(table, row, strict=True)) for row in rows_of(table))
    if rng.random() < 0.5:
        records = ({k: v for k, v in r.items() if v is not None} for r in records)
    return "\n".join(map(json.dumps, records)).encode()


def parquet(table, rng, careless):
    for name in table:
        if len({type(cell) for cell in table[name].dropna()}) > 1:
            table[name] = table[name].map(str, na_action="ignore")
    kind = rng.choice(["category", "object"])
    return table.astype({"truth": kind, "answer": kind}).to_parquet(index=False)


def workbook(table, rng, careless):
    # A spreadsheet keeps 15 digits of a number, so longer codes are saved as text.
    cells = table.map(lambda c: str(c) if isinstance(c, int) and c > 10**15 else c)
    cells.to_excel(stream := io.BytesIO(), index=False, startrow=rng.integers(3))
    return stream.getvalue()


def arff(table, rng, careless):
    lines = ["@relation log", *(f"@attribute {name} string" for name in table), "@data"]
    for row in rows_of(table):
        lines.append(",".join("?" if c is None else f"'{c}'" for c in row))
    return "\n".join(lines).encode()


TRIES = {delimited: 150, json_lines: 40, parquet: 40, workbook: 15, arff: 25}


def gate(run, tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    return run("certify log --target truth --predicted answer --max-error 0.05 --json")


@pytest.mark.parametrize("write", TRIES, ids=lambda write: write.__name__)
def test_a_failing_table_never_passes(run, tmp_path, write):
    verdicts = 0
    for seed in range(TRIES[write]):
        rng, every = np.random.default_rng(seed), PLAIN_CLASSES + CLOSE_CLASSES
        table, wrong = table_of(classes := every[seed % len(every)], rng)
        lossy = (recased, as_floats) if classes in CLOSE_CLASSES else ()
        for damage in HARMLESS + HARMFUL:
            if rng.random() < 0.25 and damage not in lossy:
                damage(table, wrong, rng)
        outcome = gate(run, tmp_path, write(table, rng, careless=True))
        assert outcome.status != 0, (seed, classes, outcome.err)
        verdicts += outcome.status == 3
    assert verdicts >= TRIES[write] / 4  # to refuse every file would be no feat


@pytest.mark.parametrize("write", TRIES, ids=lambda write: write.__name__)
def test_harmless_changes_leave_every_count_as_it_was(run, tmp_path, write):
    for seed in range(TRIES[write] // 2):
        rng = np.random.default_rng(seed)
        table, wrong = table_of(PLAIN_CLASSES[seed % len(PLAIN_CLASSES)], rng)
        for damage in HARMLESS:
            if rng.random() < 0.4:
                damage(table, wrong, rng)
        outcome = gate(run, tmp_path, write(table, rng, careless=False))
        assert outcome.status == 3, (seed, outcome.err)
        found = Certificate.from_json(outcome.out)
        assert (found.m, found.empirical_risk) == (len(wrong), wrong.mean()), seed
