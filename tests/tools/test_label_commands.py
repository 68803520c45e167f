"""`pbgd-lit plan`, `certify --plan`, `certify --sequential` and `watch`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pbgd_lit import Certificate, Goal, plan_labels, watch

rng, N = np.random.default_rng(0), 5000
p = rng.beta(0.05, 0.1, N).round(4)
TRUTH = np.where(rng.random(N) < p, "spam", "mail")
POOL = pd.DataFrame(
    {
        "id": np.arange(N),
        "text": [f'=café; no. {k}, "quoted"' for k in range(N)],
        "answer": np.where(p > 0.5, "spam", "mail"),
        "p": p,
        "llm": np.where(rng.random(N) < 0.02, "spam", TRUTH),
    }
)
PLAN = "plan pool.csv --predicted answer --budget 600 --out q.csv"
GOOD = f"{PLAN} --scores p --judge llm --max-error 0.1"
LOOK = "--target label --plan q.plan.json --json"


@pytest.fixture
def queue(run):
    """Plan, and return the queue with its first 400 rows labelled."""
    POOL.to_csv("pool.csv", index=False)
    assert run(GOOD).status == 0
    rows = pd.read_csv("q.csv")
    return rows.assign(label=pd.Series(TRUTH[rows.id[:400]]))


def look(run, rows, name="q.csv", **saving):
    {".xlsx": rows.to_excel}.get(Path(name).suffix, rows.to_csv)(
        name, index=False, **saving
    )
    return run(f"certify {name} {LOOK}")


def test_the_commands_agree_with_the_functions(run, queue):
    plan = plan_labels(
        POOL.answer, Goal("error", 0.1), 600, scores=1 * p, judge=POOL.llm
    )
    assert list(queue) == ["queue_id", "id", "text", "pool_line", "label"]
    assert queue.id.tolist() == plan.rows.tolist() == (queue.pool_line - 2).tolist()
    assert queue.text.tolist() == ("'" + POOL.text[plan.rows]).tolist()
    status, out, _ = look(run, queue)
    assert status == 0
    assert Certificate.from_json(out) == plan.certify(TRUTH[plan.rows[:400]])
    Path("c.json").write_text(out)
    assert run("verify c.json").status == 0
    assert "This is a plan" in run("verify q.plan.json").err


def test_a_queue_survives_a_spreadsheet(run, queue):
    clean, mixed = look(run, queue).out, queue.sample(frac=1, random_state=0)
    for rows, name, saving in [
        (mixed, "a.csv", {"sep": ";", "encoding": "cp1252"}),
        (mixed, "a.txt", {"sep": "\t", "encoding": "utf-16"}),
        (mixed, "a.xlsx", {}),
        (queue[queue.columns[::-1]].assign(remark="ok"), "a.csv", {}),
        (queue.assign(label=queue.label.str.title() + " "), "a.csv", {}),
        (queue.assign(pool_line=queue.pool_line * 1.0), "a.csv", {}),
        (queue.dropna()[["queue_id", "label"]], "a.csv", {}),
        (pd.concat([queue, queue[:9]]), "a.csv", {}),
        (queue.assign(pool_line=queue.pool_line.map("{:e}".format)[1:]), "a.csv", {}),
    ]:
        assert look(run, rows, name, **saving).out == clean


def test_skipped_and_deleted_rows_are_named(run, queue):
    queue.loc[[2, 4], "label"] = [None, "?"]
    found = Certificate.from_json(look(run, queue.drop(6)).out)
    assert "number 3, 5, 7 in the queue" in found.notes[0] and found.m == 397


def test_a_queue_that_is_not_the_plans_is_refused(run, queue):
    assert run(GOOD.replace("q.csv", "r.csv").replace("0.1", "0.2")).status == 0
    moved = queue.assign(queue_id=np.roll(queue.queue_id, 1))
    for rows, message in [
        (pd.read_csv("r.csv"), "not of this plan"),
        (POOL.assign(label=TRUTH), "not a queue"),
        (moved, "only some columns sorted"),
        (pd.concat([queue, queue[:1].assign(label="other")]), "another label"),
        (queue.assign(label=queue.label.str[0]), "none of the plan's classes"),
    ]:
        status, _, err = look(run, rows, "a.csv")
        assert status == 1 and message in err
    queue.dropna().assign(answer="spam").to_csv("a.csv")
    assert "Give --plan" in run("certify a.csv --target label --predicted answer").err
    text = Path("q.plan.json").read_text()
    Path("q.plan.json").write_text(text.replace('"error",0.1', '"error",0.3'))
    assert "has been changed" in look(run, queue).err


def test_plan_replaces_nothing(run, queue):
    assert run(GOOD).status == 0  # the same files again
    queue.to_csv("q.csv", index=False)
    before = Path("q.csv").read_bytes(), Path("q.plan.json").read_bytes()
    for command in GOOD, f"{GOOD} --seed 1":
        assert "exists" in run(command).err
    assert before == (Path("q.csv").read_bytes(), Path("q.plan.json").read_bytes())
    assert "overwrite" in run(GOOD.replace("q.csv", "pool.csv")).err


@pytest.mark.parametrize(
    ("goal", "status"),
    [
        ("--min-precision spam=0.8", 0),
        ("--min-precision spam=0.995", 4),
        ("--min-recall spam=0.75 --min-f1 spam=0.75", 0),
        ("--min-improvement 0.03 --against llm", 4),
        ("--max-cost 0.3 --cost spam mail 3 --cost mail spam 1", 0),
    ],
)
def test_each_goal_reaches_a_verdict_and_a_report(run, goal, status):
    POOL.to_csv("pool.csv", index=False)
    assert run(f"{PLAN} {goal}").status == 0
    empty = run("certify q.csv --plan q.plan.json --report r.html")
    assert empty.status == 3 and "more labels" in empty.out
    rows = pd.read_csv("q.csv")
    rows.assign(label=TRUTH[rows.id]).to_csv("q.csv", index=False)
    assert run("certify q.csv --plan q.plan.json --report r.html").status == status
    page = Path("r.html").read_text("utf-8")
    assert "The evidence so far" in page and "nan%" not in page


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_a_queue_shows_lists_and_hides_whatever_holds_the_answer(run, form):
    records = pd.DataFrame(
        {
            "chat": [[{"says": f"hello {k}"}] for k in range(N)],
            "out": [{"why": f"it is {a}"} for a in POOL.answer],
            "tries": [[a, "mail"] for a in POOL.answer],
            "copy": POOL.answer == "spam",
            "label": "old",
        }
    )
    if form == "parquet":
        records.to_parquet("pool.csv")
    else:
        records.to_json("pool.csv", orient="records", lines=True)
    command = PLAN.replace("answer", "tries.0")
    assert run(f"{command} --drop out --max-error 0.1").status == 0
    rows = pd.read_csv("q.csv")
    assert list(rows) == ["queue_id", "chat", "label", "pool_line", "new_label"]
    assert json.loads(rows.chat[0])[0]["says"].startswith("hello")


def test_classes_of_a_pool_are_settled_before_anyone_labels(run):
    POOL.replace({"answer": {"spam": "NA"}}).to_csv("pool.csv", index=False)
    assert "--missing" in run(f"{PLAN} --max-error 0.1").err
    assert (
        run(f"{PLAN} --max-error 0.1 --class EU --class NA", "--missing", "").status
        == 0
    )
    assert look(run, pd.read_csv("q.csv").assign(label=["EU", "NA"] * 300)).status == 4
    pd.concat([POOL[:300]] * 2).to_csv("pool.csv", index=False)
    assert "repeat items" in run(f"{PLAN} --max-error 0.2").err


@pytest.mark.parametrize(
    "command",
    [
        PLAN,
        GOOD.replace("q.csv", "q.xlsx"),
        f"certify q.csv {LOOK} --max-error 0.2",
        f"certify q.csv {LOOK} --delta 0.05",
        f"certify q.csv {LOOK} --by site",
        "certify log.csv --correct ok --sequential",
        "watch log.csv --correct ok",
        "watch log.csv --predicted answer --max-error 0.1",
    ],
)
def test_an_option_that_would_be_ignored_or_is_lacking_is_refused(run, command):
    assert run(command).status == 2


def test_a_growing_file_exits_with_4_only_if_it_is_sequential(run):
    POOL.assign(truth=TRUTH).to_csv("log.csv", index=False)
    gate = "certify log.csv --target truth --predicted answer --max-error"
    assert run(f"{gate} 0.1 --sequential").status == 0
    assert (run(f"{gate} 0.02 --sequential").status, run(f"{gate} 0.02").status) == (
        4,
        3,
    )
    choosing = (
        "certify log.csv --target truth --scores p --min-recall spam=0.8 --sequential"
    )
    assert "No threshold" in run(choosing).err
    assert run(f"{choosing} --threshold 0.5").status == 0


@pytest.mark.parametrize("row", ["0,1", "3,5", "mail,spam", "mail,mail"])
def test_a_first_row_is_enough_to_look_at(run, row):
    Path("log.csv").write_text(f"y,said\n{row}\n")
    goal = "--min-recall spam=0.9" if "mail" in row else "--max-error 0.1"
    options = f"log.csv --target y --predicted said {goal}"
    assert run(f"certify {options} --sequential").status == 3
    assert run(f"watch {options}").status == 0


def test_rows_at_the_end_that_are_not_marked_yet_are_no_failures(run):
    marks = ["pass"] * 60 + [""] + ["pass"] * 60 + [""] * 300
    pd.DataFrame({"ok": marks}).to_csv("log.csv")
    status, out, _ = run(
        "certify log.csv --correct ok --max-error 0.1 --sequential --json"
    )
    found = Certificate.from_json(out)
    assert (status, found.m, found.empirical_risk) == (0, 121, 1 / 121)
    pd.DataFrame({"ok": [""] * 300}).to_csv("log.csv")
    assert run("certify log.csv --correct ok --max-error 0.1 --sequential").status == 1


def test_answers_in_another_numbering_are_refused(run):
    pd.DataFrame({"y": [0, 1] * 50, "said": [101, 102] * 50}).to_csv("log.csv")
    assert "same form" in run("certify log.csv --target y --predicted said").err


def test_watch_names_the_lines_in_either_order_of_time(run):
    said = np.where((np.arange(N) > 3000) & (np.arange(N) % 3 == 0), "?!", POOL.answer)
    log = pd.DataFrame({"at": pd.date_range("2026", periods=N, freq="h")})
    log = log.assign(truth=TRUTH, said=said, ok=said == TRUTH)
    alarm = watch(TRUTH, said, Goal("error", 0.1))
    log.to_csv("log.csv", index=False)
    log[::-1].to_csv("back.csv", index=False)
    for columns in "--target truth --predicted said", "--correct ok":
        options = f"{columns} --max-error 0.1 --json"
        status, out, _ = run(f"watch log.csv {options}")
        found = json.loads(out)
        assert (status, found["line"], found["since_line"]) == (
            3,
            alarm.row + 2,
            alarm.since + 2,
        )
        assert "run backwards" in run(f"watch back.csv {options}").err
        status, out, err = run(f"watch back.csv {options} --time at")
        assert json.loads(out)["line"] == N + 1 - alarm.row and "2026-05" in err
    quiet = run("watch log.csv --correct ok --max-error 0.6")
    assert quiet.status == 0 and "Silence promises nothing" in quiet.out


@pytest.mark.parametrize(
    "folder",
    sorted(Path(__file__).parents[1].glob("stored/*/plan")),
    ids=lambda folder: folder.parent.name,
)
def test_a_stored_plan_gives_the_claims_that_it_gave(run, folder):
    plan = folder / "queue.plan.json"
    status, out, _ = run("certify --json", folder / "queue.csv", "--plan", plan)
    then = Certificate.from_json((folder.parent / "planned.json").read_text())
    now = Certificate.from_json(out)
    assert status == 0 and now.verdict == then.verdict
    bounds = [claim.bound for claim in then.claims]
    assert [claim.bound for claim in now.claims] == pytest.approx(bounds)
