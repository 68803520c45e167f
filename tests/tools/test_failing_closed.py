"""No guess or repair turns a fail into a pass: the gate, on misleading files."""

import json
import shlex
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pbgd_lit import Certificate, load_model, read_table

N = 1000
GATE = "--target truth --predicted answer --max-error 0.05"
MET, REFUSED, NOT_MET = 0, 1, 3

pytestmark = pytest.mark.filterwarnings("ignore:The certificate is withdrawn")


def answers(*classes, error=0.2, n=N, seed=0):
    """Make a table in which a wrong answer is the next class."""
    rng = np.random.default_rng(seed)
    truth, wrong = rng.integers(len(classes), size=n), rng.random(n) < error
    names = np.array(classes, dtype=object)
    answer = names[(truth + wrong) % len(classes)]
    return pd.DataFrame({"truth": names[truth], "answer": answer})


def errors_in(table):
    return int((table.truth != table.answer).sum()), len(table)


@pytest.fixture
def gate(run, tmp_path):
    """Save a table or some text, and run the gate on it."""

    def gate(content, options=GATE, form="csv"):
        path = tmp_path / f"rows.{form}"
        if isinstance(content, str):
            path.write_text(content, newline="")
        elif isinstance(content, pa.Table):
            pq.write_table(content, path)
        elif form == "jsonl":
            content.to_json(path, orient="records", lines=True)
        else:
            getattr(content, f"to_{form}")(path, index=False)
        more = options.split() if isinstance(options, str) else options
        return run(f"certify {path.name} --json", *more)

    return gate


def certificate(outcome):
    assert outcome.status in (MET, NOT_MET), outcome.err
    return Certificate.from_json(outcome.out)


def counted(outcome):
    found = certificate(outcome)
    return round(found.empirical_risk * found.m), found.m


def refusal(outcome):
    assert outcome.status not in (MET, NOT_MET) and not outcome.out
    assert "Traceback" not in outcome.err
    return outcome.err


# Labels and answers


@pytest.mark.parametrize(
    "codes",
    [("250", "250.0", "250.00"), ("010", "10"), ("1.10", "1.1"), ("0,1", "0.1")],
    ids=str,
)
def test_codes_of_equal_value_are_merged_only_on_request(gate, codes):
    table = answers(*codes)
    message = refusal(gate(table))
    assert all(repr(code) in message for code in codes)
    assert "--merge-labels" in message and "--no-merge-labels" in message
    assert counted(gate(table, f"{GATE} --no-merge-labels")) == errors_in(table)
    assert counted(gate(table, f"{GATE} --merge-labels")) == (0, N)


def test_an_answer_that_may_be_another_code_is_asked_about(gate):
    table = answers("1.1", "2.5", error=0)
    table.loc[table.truth == "1.1", "answer"] = "1.10"
    assert "'1.10'" in refusal(gate(table))


@pytest.mark.parametrize(
    "spelling",
    [
        ("0.0", "1.0"),
        ("false", "true"),
        ("FALSE", "True"),
        (" 0", "1 "),
        ("0E+00", "1E+00"),
    ],
)
def test_answers_may_spell_whole_numbers_in_their_own_way(gate, spelling):
    table = answers(0, 1)
    respelt = table.assign(answer=table.answer.map(dict(enumerate(spelling))))
    assert counted(gate(respelt)) == errors_in(table)


def test_letter_case_is_harmless_unless_it_tells_classes_apart(gate):
    table = answers("ill", "well")
    shouted = table.copy()
    shouted.loc[::3, "truth"] = table.truth.str.upper()
    shouted["answer"] = table.answer.str.title()
    assert counted(gate(shouted)) == errors_in(table)
    assert "--no-merge-labels" in refusal(gate(answers("a", "A")))


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_long_codes_keep_their_digits(gate, form):
    table = answers(10**17 + 1, 10**17 + 2).astype("int64")
    assert counted(gate(table, form=form)) == errors_in(table)


def test_long_codes_that_have_lost_their_digits_are_refused(gate):
    assert "lost digits" in refusal(gate(answers("1.23457E+17", "2.23457E+17")))


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_a_string_stays_a_string(gate, run, form):
    table = answers("0111", "111")
    assert counted(gate(table, form=form)) == errors_in(table)
    assert set(read_table(f"rows.{form}", "truth")[1]) == {"0111", "111"}
    assert run(f"fit rows.{form} --target truth --save model").status == 0
    assert load_model("model").classes_.tolist() == ["0111", "111"]


def test_true_and_one_are_one_class(gate):
    table = answers("0", "1")
    mixed = table.copy()
    mixed.loc[::2, "truth"] = table.truth.map({"0": "false", "1": "true"})
    found = certificate(outcome := gate(mixed))
    assert counted(outcome) == errors_in(table) and len(found.class_bounds) == 4


def test_one_fraction_among_whole_answers_is_a_wrong_answer(gate):
    table = answers(1, 2, 3)
    table.loc[5, "answer"] = 2.5
    assert counted(gate(table)) == errors_in(table)


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("word", ["N/A", "NA", "null", "?"])
def test_a_label_that_may_be_a_class_is_not_dropped(gate, word, form):
    table = answers("yes", "no", word)
    assert "--missing ''" in refusal(gate(table, form=form))
    as_class = [*GATE.split(), "--missing", ""]
    assert counted(gate(table, as_class, form)) == errors_in(table)


def test_none_is_a_class(gate):
    table = answers("None", "mild", "severe")
    assert counted(gate(table)) == errors_in(table)


# Rows


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
def test_stray_quotes_swallow_no_rows(gate, separator):
    table = answers("ill", "well").assign(text="a remark")[["text", "truth", "answer"]]
    table.loc[299, "text"], table.loc[700, "text"] = '"It broke', 'screen is 27"'
    lines = [table.columns, *table.to_numpy()]
    text = "".join(separator.join(line) + "\n" for line in lines)
    message = refusal(gate(text))
    assert "Line 301" in message and "--no-quotes" in message
    assert counted(gate(text, f"{GATE} --no-quotes")) == errors_in(table)


def test_a_quoted_paragraph_is_one_cell(gate):
    table = answers("ill", "well").assign(
        text='Dear all,\n\nit is "fine", I think.\nBo'
    )
    assert counted(gate(table)) == errors_in(table)


@pytest.mark.parametrize("classes", [("ill", "well"), ("#1", "#2"), ("0", "1")])
@pytest.mark.parametrize("where", [slice(-300, None), slice(None, None, 4), [-1]])
def test_a_row_without_an_answer_is_an_error(gate, classes, where):
    table = answers(*classes, error=0.01)
    table.loc[table.index[where], "answer"] = ""
    text = table.to_csv(index=False).replace(",\n", "\n")
    assert counted(gate(text)) == errors_in(table)


def test_titles_and_footnotes_are_still_passed_over(gate):
    table = answers("ill", "well")
    text = f"Results of May\n\n{table.to_csv(index=False)}\nExported from the ward\n"
    assert counted(gate(text)) == errors_in(table)


def lines_of(table, **options):
    return table.to_csv(index=False, **options)


GOOD = answers("ill", "well", error=0).rename_axis("id").reset_index()
BAD = answers("ill", "well", error=1, n=200).rename_axis("id").reset_index()
BAD["id"] += N
JOINED = {
    "another separator": lines_of(GOOD) + lines_of(BAD, sep=";", header=False),
    "just one such line": lines_of(GOOD) + "last one;ill;well\n",
    "a column more": lines_of(BAD) + lines_of(GOOD.assign(ms=3)),
    "another order": lines_of(GOOD) + lines_of(BAD[["id", "answer", "truth"]]),
    "beside an index": GOOD.to_csv() + BAD[["id", "answer", "truth"]].to_csv(),
    "other names": lines_of(GOOD) + lines_of(BAD, header=["n", "said", "Truth"]),
    "a log of crashes": lines_of(GOOD) + "".join(f"timeout on {k}\n" for k in range(9)),
}


@pytest.mark.parametrize("text", JOINED.values(), ids=JOINED)
def test_a_part_in_another_form_is_not_passed_over(gate, text):
    assert "Line " in refusal(gate(text))


def test_phrases_without_answers_are_not_footnotes(gate):
    table = answers("ill", "well", error=0)
    birds = "".join(f"rare bird {k},\n" for k in range(8))
    assert counted(gate(lines_of(table) + birds)) == (8, N + 8)


def test_quotes_around_rows_unlike_the_others(gate):
    text = (
        "text\tok\n"
        + "fine\tpass\n" * N
        + '"So\tfail\n'
        + "no\tfail\n" * 99
        + '27"\tfail\n'
    )
    assert "--no-quotes" in refusal(gate(text, "--correct ok"))
    assert counted(gate(text, "--correct ok --no-quotes")) == (101, N + 101)


def test_a_label_that_is_merged_down_its_rows_is_refused(gate, run):
    table = answers("ill", "well").sort_values("truth").assign(k=range(N))
    table.set_index(["truth", "k"]).to_excel("rows.xlsx")
    assert "are merged" in refusal(run(f"certify rows.xlsx {GATE}"))


def test_rows_on_a_second_sheet_are_not_forgotten(gate, run):
    with pd.ExcelWriter("rows.xlsx") as book:
        GOOD.to_excel(book, sheet_name="May")
        BAD.to_excel(book, sheet_name="June")
    for columns in GATE, "--target 3 --predicted 4":
        assert "--sheet" in refusal(run(f"certify rows.xlsx {columns}"))


def test_an_answer_in_two_spellings_among_codes_is_asked_about(gate):
    table = answers("250", "V10", error=0)
    table.loc[::5, "answer"] = table.answer.replace("250", "250.00")
    assert "'250.00'" in refusal(gate(table))
    assert counted(gate(table, form="jsonl")) == errors_in(table)


def test_a_site_without_labels_is_named_and_unproven(gate):
    table = answers("ill", "well", error=0.005)
    table["site"] = np.random.default_rng(0).choice(["north", "south"], N)
    table.loc[[3, 500], ["site", "truth"]] = "east", ""
    outcome = gate(table, f"{GATE} --by site")
    assert outcome.status == NOT_MET and "east" in outcome.err
    assert certificate(outcome).claim("error", subgroup="east").bound == 1


def partly_labelled(choose, n=20_000):
    rng = np.random.default_rng(0)
    ill = rng.random(n) < 0.05
    score = np.clip(rng.normal(0.25 + 0.2 * ill, 0.12), 0, 1).round(3)
    table = pd.DataFrame({"score": score, "answer": 1 * (score >= 0.5)})
    rows = choose(table, rng)
    return table.assign(truth=pd.Series(1 * ill, dtype="Int64").iloc[rows])


@pytest.mark.parametrize(
    "choose",
    [
        lambda table, _: table.groupby("answer").sample(150, random_state=0).index,
        lambda table, _: table.score.nlargest(300).index,
        lambda table, _: table[table.score < 0.2].index[:300],
    ],
    ids=["by answer", "the highest", "the surest"],
)
def test_labelled_rows_that_are_unlike_the_rest_are_doubted(gate, choose):
    outcome = gate(partly_labelled(choose))
    assert outcome.status == NOT_MET
    assert "unlike the rest" in certificate(outcome).doubts[0]


def test_rows_that_were_labelled_at_random_are_not(gate):
    table = partly_labelled(lambda table, rng: rng.choice(len(table), 300, False))
    assert certificate(gate(table)).doubts == () and counted(gate(table))[1] == 300


def test_a_column_that_parts_the_labelled_rows_from_the_rest_is_asked_about(gate):
    table = partly_labelled(lambda table, rng: rng.choice(len(table), 300, False))
    table["reviewer"] = np.where(table.truth.isna(), "", "the ward")
    table["status"] = np.where(table.truth.isna(), "waiting", "done")
    (doubt,) = certificate(gate(table)).doubts
    assert "'status'" in doubt and "--ignore" in doubt
    assert certificate(gate(table, f"{GATE} --ignore status")).doubts == ()
    assert "no column 'state'" in refusal(gate(table, f"{GATE} --ignore state"))


def test_classes_of_exactly_one_size_get_a_note(gate):
    table = answers("ill", "well", n=2000).groupby("truth").head(500)
    notes = " ".join(certificate(gate(table)).notes)
    assert "balanced by design" in notes and "precision" in notes
    assert "by design" not in " ".join(certificate(gate(answers("ill", "well"))).notes)


@pytest.mark.parametrize("name", ["doc_id", "question"])
@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_each_item_twice_is_doubted_and_groups_settle_it(gate, name, form):
    once = answers(0, 1, error=0.03, n=400)
    once[name] = [k if name == "doc_id" else f"What is {k}?" for k in range(400)]
    table = pd.concat([once.assign(filter="strict"), once.assign(filter="loose")])
    outcome = gate(table, form=form)
    assert outcome.status == NOT_MET
    assert f"--groups {name}" in certificate(outcome).doubts[0]
    grouped = certificate(gate(table, f"{GATE} --groups {name}", form))
    assert grouped.m == 400 and not grouped.doubts


def test_copies_are_seen_beside_a_row_number(gate):
    once = answers(0, 1, n=400).assign(p=np.random.default_rng(1).random(400))
    twice = pd.concat([once, once]).assign(row=range(800))
    assert "copies" in certificate(gate(twice)).doubts[0]
    assert not certificate(gate(twice[:400])).doubts


def test_a_saved_model_knows_its_rows_however_they_come_back(gate, run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 2)).round(4), columns=["a", "b"])
    table["truth"] = 1 * (table.a + rng.normal(0, 0.5, 600) > 0)
    fitted, fresh = table[:300], table[300:]
    fitted.to_csv("train.csv", index=False)
    assert run("fit train.csv --save model").status == 0
    for content, form in [
        (table[:301], "csv"),
        (fitted.to_csv(index=False, lineterminator="\r\n"), "csv"),
        (fitted.sample(frac=1, random_state=0)[["truth", "b", "a"]], "parquet"),
        (table[250:], "jsonl"),
    ]:
        outcome = gate(content, "--model model", form)
        assert (
            outcome.status == NOT_MET and "has seen" in certificate(outcome).doubts[0]
        )
    assert gate(fresh, "--model model").status == MET


# Scores


def test_scores_for_a_class_without_rows(gate):
    scores = np.random.default_rng(0).uniform(0.4, 1, N)
    table, options = (
        pd.DataFrame({"truth": 0, "p": scores}),
        "--target truth --scores p",
    )
    assert "--scores-for" in refusal(gate(table, f"{options} --max-error 0.2"))
    outcome = gate(table, f"{options} --max-error 0.2 --scores-for 1")
    assert outcome.status == NOT_MET and counted(outcome) == (np.sum(scores >= 0.5), N)


def test_an_old_answer_outside_the_labels_is_one_of_the_rest(gate):
    table = answers("cat", "dog", "fox", error=0.1)
    table["p"] = 1.0 * (table.answer == "cat")
    table["old"] = table.answer.where(
        (table.answer == "cat") | (table.index % 9 > 0), "owl"
    )
    options = "--target truth --scores p --scores-for cat --against old"
    figures = certificate(gate(table, options)).claim("improvement").figures
    assert figures["wins"] == figures["losses"] == 0


@pytest.mark.parametrize("threshold", ["0.7", "-1e-3"])
def test_float32_scores_reach_a_threshold_as_they_do_from_text(gate, threshold):
    scores = np.random.default_rng(0).choice([-0.5, -1e-3, 0.7, 0.9], N)
    table = answers(0, 1).assign(p=scores.astype("float32"))
    options = f"--target truth --scores p --threshold {threshold}"
    due = np.sum((scores >= float(threshold)) != table.truth), N
    assert counted(gate(table, options)) == due
    assert counted(gate(table, options, "parquet")) == due


@pytest.mark.parametrize("delta", ["0.95", "0.51", "95"])
def test_a_confidence_given_as_delta_is_refused(gate, delta):
    assert "0.05" in refusal(gate(answers(0, 1), f"{GATE} --delta {delta}"))


# Evaluation logs


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_nested_fields_matter_only_if_they_are_named(gate, form):
    table = answers("yes", "no")
    log = table.assign(
        doc=[{"answer": label, "tags": [1, 2]} for label in table.truth],
        resps=[[[answer]] for answer in table.answer],
    )
    assert counted(gate(log, form=form)) == errors_in(table)
    nested = "--target doc.answer --predicted resps.0.0"
    assert counted(gate(log, nested, form)) == errors_in(table)
    assert "doc.field" in refusal(gate(log, "--target doc --predicted answer", form))
    assert "doc.nope" in refusal(gate(log, "--target truth --predicted doc.nope", form))


@pytest.mark.parametrize(
    "marks", [("pass", "FAIL"), (True, False), (1.0, 0.0), ("C", "I")], ids=str
)
@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_column_of_pass_and_fail(gate, marks, form):
    failed = np.random.default_rng(0).random(N) < 0.1
    table = pd.DataFrame({"id": range(N), "ok": [marks[f] for f in failed.tolist()]})
    table["ok"] = table.ok.astype(object).mask(np.arange(N) % 100 == 0, None)
    due = np.sum(failed | (np.arange(N) % 100 == 0)), N
    outcome = gate(table, "--correct ok --max-error 0.05", form)
    assert outcome.status == NOT_MET and counted(outcome) == due


@pytest.mark.parametrize("last", ["q{}", "q{},", "#{}"])
@pytest.mark.parametrize("n", [1, 30])
def test_an_id_without_an_outcome_is_a_failure(gate, last, n):
    lines = [*(f"q{k},pass" for k in range(N)), *map(last.format, range(N, N + n))]
    assert counted(gate("\n".join(["id,ok", *lines]), "--correct ok")) == (n, N + n)


@pytest.mark.parametrize("item", ["What is {} plus 7?", "#{} fix a bug"])
def test_a_question_without_an_outcome_is_a_failure(gate, item):
    lines = ["q,ok", *(f"{item.format(k)},pass" for k in range(N))]
    lines += [item.format(N), item.format(N + 1) + ","]
    assert counted(gate("\n".join(lines), "--correct ok")) == (2, N + 2)


@pytest.mark.parametrize("last", ["#", "#end", "Confidential", "-----", "Page 1 of 1"])
def test_a_footer_is_no_row(gate, last):
    title = "# columns: id, truth, answer, score\n"
    assert counted(gate(title + lines_of(GOOD) + last)) == (0, N)


@pytest.mark.parametrize("names", [["ok"], ["ok", "strict"]])
def test_an_empty_line_among_bare_outcomes_is_asked_about(gate, names):
    table = pd.DataFrame(dict.fromkeys(names, [True] * N + [None] * 5))
    assert f"Line {N + 2} has no outcome" in refusal(gate(table, "--correct ok"))
    assert "Line 2 has no outcome" in refusal(gate(table[::-1], "--correct ok"))
    assert counted(gate(lines_of(table[:N]) + "\n", "--correct ok")) == (0, N)


@pytest.mark.parametrize(("name", "n_items"), [("question", 100), ("task id", 15)])
def test_many_trials_of_each_item_are_doubted(gate, name, n_items):
    rng = np.random.default_rng(0)
    items = np.arange(n_items).repeat(20)
    passed = rng.random(len(items)) < rng.beta(2, 0.4, n_items)[items]
    table = pd.DataFrame({name: [f"t{k}" for k in items], "ok": passed})
    table["trial"] = np.arange(len(items)) % 20
    assert (
        shlex.join(["--groups", name])
        in certificate(gate(table, "--correct ok")).doubts[0]
    )
    table["ok"] = rng.permutation(passed)
    assert not certificate(gate(table, "--correct ok")).doubts


def test_an_unused_parquet_column_may_be_of_any_type(gate):
    table = answers("ill", "well")
    kinds = {
        "half": pa.array(np.linspace(0, 1, N, dtype="float16")),
        "nothing": pa.nulls(N),
        "bytes": pa.array([b"\xff"] * N),
        "price": pa.array(map(Decimal, range(N))),
        "clock": pa.array(range(N), pa.time32("s")),
        "wait": pa.array(range(N), pa.duration("s")),
        "month": pa.array(pd.Series(pd.period_range("1990", periods=N, freq="M"))),
        "band": pa.array(pd.Series(pd.interval_range(0, N))),
    }
    log = pa.table({"truth": table.truth, "answer": table.answer} | kinds)
    assert counted(gate(log, form="parquet")) == errors_in(table)


def test_partial_credit_is_not_rounded(gate):
    table = pd.DataFrame({"id": range(3), "ok": [1, 0.5, 0]})
    assert "Line 3" in refusal(gate(table, "--correct ok"))


def test_parquet_durations_are_durations(read):
    hours = np.arange(60) * 5
    table = pd.DataFrame({"wait": pd.to_timedelta(hours, "h"), "y": hours % 2})
    X, _ = read(table.to_parquet())
    assert pd.to_timedelta(X.wait, "s").tolist() == table.wait.tolist()


def test_two_columns_of_one_name_get_a_message(gate):
    table = answers("ill", "well")
    columns = [table.truth, table.truth, table.answer]
    twice = pa.table(list(map(pa.array, columns)), ["truth", "answer", "answer"])
    assert "called 'answer'" in refusal(gate(twice, form="parquet"))
    text = table[["truth", "truth", "answer"]].to_csv(index=False, header=False)
    assert "called 'answer'" in refusal(gate("truth,answer,answer\n" + text))


def test_the_size_limit_counts_what_is_read(gate):
    table = answers("ill", "well")
    essay = pa.DictionaryArray.from_arrays([0] * N, ["word " * 82_000])
    log = pa.Table.from_pandas(table).append_column("essay", essay)
    assert counted(gate(log, form="parquet")) == errors_in(table)
    named = "--target truth --predicted essay"
    assert "too large" in refusal(gate(log, named, "parquet"))
    in_new_process(
        f"main('certify rows.parquet {GATE}'.split())",
        "import pyarrow",
        "assert pyarrow.default_memory_pool().max_memory() < 50e6",  # of 410 MB
    )


def in_new_process(*lines):
    program = "\n".join(["from pbgd_lit.tools.cli import main", *lines])
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_gate_does_without_scikit_learn(gate):
    gate(answers("ill", "well"))
    in_new_process(
        "import sys",
        "from pbgd_lit import Goal, certify_predictions",
        "certify_predictions([0, 1], [0, 0], by=[0, 1], goal=Goal('error', 0.1))",
        f"assert main('certify rows.csv {GATE}'.split()) == 3",
        "assert not {'sklearn', 'numba', 'matplotlib'} & set(sys.modules)",
    )


# Stored certificates


def spoil_count(record):
    record["empirical_risk"], record["risk_bound"] = 0.4, 0.5


def drop_a_subgroups_goal(record):
    claims = record["further_claims"]
    claims.remove(next(c for c in claims if c["subgroup"] and c["target"]))


def spoil_threshold(record):
    record["threshold"] = float("nan")


@pytest.mark.parametrize("spoil", [spoil_count, drop_a_subgroups_goal, spoil_threshold])
def test_verify_rejects_figures_that_cannot_be_of_one_table(gate, run, tmp_path, spoil):
    table = answers(0, 1, error=0.005).assign(site=np.arange(N) % 2)
    options = "--target truth --scores answer --max-error 0.05 --by site"
    record = json.loads(gate(table, options).out)
    (tmp_path / "c.json").write_text(json.dumps(record))
    assert run("verify c.json").status == MET
    spoil(record)
    (tmp_path / "c.json").write_text(json.dumps(record))
    outcome = run("verify c.json")
    assert outcome.status not in (MET, NOT_MET) and "Goal met" not in outcome.out
