"""Tables as people have them: dates, units, sentences and other programs' files."""

import io
import re
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from pbgd_lit import load_model, read_table

rng = np.random.default_rng(0)
DAYS = pd.Series(
    pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.permutation(2000)[:200], "D")
)
NOISE = rng.normal(size=200).round(3)


def bound(run, command):
    """Fit, and return the certified error rate."""
    outcome = run(f"fit {command} --quiet --save m")
    assert outcome.status == 0, outcome.err
    return load_model("m").certificate_.risk_bound


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def test_a_date_is_as_good_as_a_number(run):
    late = DAYS > "2017-08-01"
    Path("dates.csv").write_text(csv(a=NOISE, signup=DAYS, label=late))
    Path("numbers.csv").write_text(
        csv(a=NOISE, signup=(DAYS - DAYS.min()).dt.days, label=late)
    )
    assert bound(run, "dates.csv") <= bound(run, "numbers.csv") < 0.07


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y/%m/%d",
        "%Y%m%d",
        "%d.%m.%Y",
        "%m/%d/%Y",
        "%d/%m/%y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%a, %d %b %Y",
        "%Y-%m-%dT00:00:00Z",
        "%m/%d/%Y 12:00 AM",
    ],
)
def test_every_spelling_of_a_date(spelling, read):
    X, _ = read(csv(a=NOISE, signup=DAYS.dt.strftime(spelling), label=NOISE > 0))
    assert X["signup"].tolist() == DAYS.tolist()


def test_days_that_could_be_months_need_a_flag(read):
    early = DAYS[DAYS.dt.day <= 12]
    text = csv(
        a=NOISE[: len(early)], signup=early.dt.strftime("%d/%m/%Y"), label=early.dt.year
    )
    with pytest.raises(ValueError, match=r"order of day and month.*--day-first"):
        read(text)
    assert read(text, day_first=True)[0]["signup"].tolist() == early.tolist()
    assert (
        read(text, day_first=False)[0]["signup"].dt.month.tolist()
        == early.dt.day.tolist()
    )


def test_new_rows_keep_the_order_of_day_and_month(read):
    X, _ = read(csv(a=NOISE, signup=DAYS.dt.strftime("%d/%m/%Y"), label=NOISE > 0))
    new, _ = read("a,signup\n1.5,04/03/2020\n", like=X)
    assert new["signup"].tolist() == [pd.Timestamp("2020-03-04")]


@pytest.mark.parametrize(
    "form", ["USD {:,.2f}", "{:.2f} kg", "{:.2f} kr", "€{:.2f}", "{:.2f}°C"]
)
def test_numbers_with_one_unit(form, read):
    amounts = (1000 * abs(NOISE)).round(2)
    X, _ = read(csv(b=NOISE, amount=map(form.format, amounts), label=NOISE > 0))
    assert X["amount"].tolist() == amounts.tolist()


def test_two_units_are_never_one_quantity(read):
    amounts = [f"{j % 30} {'lb' if j % 5 == 0 else 'kg'}" for j in range(200)]
    X, _ = read(csv(b=NOISE, amount=amounts, label=NOISE > 0))
    assert X["amount"].tolist() == amounts
    assert "Did not read 'amount' as numbers" in read.notes
    X, _ = read(csv(b=NOISE, amount=[a[:-2] + "kg" for a in amounts], label=NOISE > 0))
    with pytest.raises(ValueError, match="'3 lb' is not a number in kg"):
        read("b,amount\n1,3 lb\n", like=X)


@pytest.mark.parametrize(
    ("name", "shown", "most"),
    [
        ("date_decides", "dates: 'signup'", 0.04),
        ("currency_code", "numbers in usd: 'amount'", 0.2),
        ("units", "numbers in kg: 'amount'", 0.2),
    ],
)
def test_sample_files(name, shown, most, data_folder, run):
    outcome = run("fit --quiet --save m", data_folder.parent / f"inputs/{name}.csv")
    assert shown in outcome.out
    assert load_model("m").certificate_.risk_bound < most


def test_fit_shows_each_column_s_type_and_the_flag(run):
    codes = [10115, 20095, 54309, 80331] * 50
    Path("t.csv").write_text(csv(a=NOISE, zip=codes, label=NOISE > 0))
    plain, told = (run(f"fit t.csv --quiet {flag}").out for flag in ("", "--text zip"))
    assert "numbers: 'a', 'zip'" in plain and "--text COL" in plain
    assert "categories: 'zip'" in told


def test_sentences_are_text_unless_they_are_called_categories(run):
    rng = np.random.default_rng(1)
    filler = (" ".join(f"w{j}" for j in rng.integers(99, size=5)) for _ in NOISE)
    notes = [
        f"{f} {'good' if a > 0 else 'bad'}" for f, a in zip(filler, NOISE, strict=True)
    ]
    Path("t.csv").write_text(csv(note=notes, label=NOISE > 0))
    assert bound(run, "t.csv") < 0.05
    assert bound(run, "t.csv --text note") > 0.4


def test_news_stories(raw_folder, run):
    outcome = run("fit --quiet --save m", raw_folder / "reuters_grain.arff.gz")
    assert "text: " in outcome.out
    assert load_model("m").certificate_.risk_bound < 0.05  # as categories, 0.078


ARFF = r"""@relation 'my rows'
@attribute 'birth date' numeric % in days
@attribute	"owns real estate"	{'it\'s so', 'no, never'}
@attribute class {NA,EU}
@data
1,'it\'s so',NA % a remark
2	'no, never'	EU
?, 'no, never', NA
"""


def test_arff_as_its_format_says(read):
    X, y = read(ARFF)
    assert X.fillna(-1).to_dict("list") == {
        "birth date": [1, 2, -1],
        "owns real estate": ["it's so", "no, never", "no, never"],
    }
    assert y.tolist() == ["NA", "EU", "NA"]
    with pytest.raises(ValueError, match=r"line 9.*weighted rows void a bound"):
        read(ARFF + "4,'no, never',EU,{3}\n")


def test_a_survey_export(read):
    clean = csv(Q1=NOISE, Q2=(9 * NOISE).round(), Q3=np.where(NOISE > 0, "yes", "no"))
    header, body = clean.split("\n", 1)
    ids = ",".join(f'"{{""ImportId"":""QID{j}""}}"' for j in range(3))
    export = f"{header}\nHow far?,How often?,Would you return?\n{ids}\n{body}"
    with pytest.raises(ValueError, match=r"line 2, 3. Give --header-rows 3"):
        read(export)
    assert read(export, header_rows=3)[0].equals(read(clean)[0])


def test_formulas_that_were_stored_as_zeros(read):
    book, file, zeroed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in [["a", "twice", "y"], *([j, f"=2*A{j}", j % 2] for j in range(2, 9))]:
        book.active.append(row)
    book.save(file)
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(zeroed, "w") as target:
        for name in source.namelist():  # as XlsxWriter leaves them
            part = re.sub(
                rb"</f><v ?/>|</f><v></v>", b"</f><v>0</v>", source.read(name)
            )
            target.writestr(name, part)
    assert pd.read_excel(zeroed)["twice"].tolist() == [0] * 7
    with pytest.raises(ValueError, match="formulas without values"):
        read(zeroed.getvalue())


def test_standard_input(run, monkeypatch):
    Path("t.csv").write_text(text := csv(a=NOISE[:40], label=NOISE[:40] > 0.2))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert bound(run, "-") == bound(run, "t.csv")


@pytest.mark.parametrize(
    ("encoding", "towns"),
    [("cp1250", ["Łódź", "Plzeň"]), ("cp1251", ["Тверь", "Омск"])],
)
def test_the_encoding_is_said_and_can_be_settled(encoding, towns, run):
    labels = np.where(NOISE[:40] > 0, *towns)
    Path("t.csv").write_text(csv(a=NOISE[:40], town=labels), encoding)
    guessed = run("fit t.csv --quiet")
    assert "--encoding" in guessed.out + guessed.err
    told = run(f"fit t.csv --quiet --encoding {encoding}").out
    assert all(word in told for word in [encoding, *towns])


def test_a_wide_file(read):
    values = np.random.default_rng(1).normal(size=(12, 20_000)).round(3)
    X, _ = read(
        pd.DataFrame(values).add_prefix("x").assign(y=[0, 1] * 6).to_csv(index=False)
    )
    assert np.array_equal(X, values)


def test_sparse_rows_stay_sparse_and_fit(run):
    labels = (np.arange(500) * 7919 % 11 > 5).astype(int)
    columns = np.c_[labels, np.random.default_rng(1).integers(2, 47_000, (500, 20))]
    X = sparse.csr_matrix(
        (np.ones(columns.size), columns.ravel(), 21 * np.arange(501)), (500, 47_000)
    )
    X.sum_duplicates()
    dump_svmlight_file(X, labels, "t.svm")
    with pytest.warns(UserWarning, match="only one row"):
        found, _ = read_table("t.svm")
    assert sparse.issparse(found) and (found != X[:, : found.shape[1]]).nnz == 0
    assert bound(run, "t.svm") < 0.03
    assert run("predict m t.svm").out.count("\n") == 501


def test_too_many_rows_are_refused_before_they_are_parsed(read, monkeypatch):
    monkeypatch.setattr("pbgd_lit.files.grids.split_text", None)
    with pytest.raises(ValueError, match=r"too large.*10,000,000 cells"):
        read("a,b,y\n" + "1,2,0\n" * 4_000_000)


def test_a_model_of_0_1_0_reads_dates_and_units_as_the_categories_they_were(run):
    folder = Path(__file__).parents[1] / "stored/0.1.0/words"
    outcome = run("predict", folder / "model.skops", folder / "new.csv")
    assert (
        outcome.out.splitlines() == (folder / "predicted.csv").read_text().splitlines()
    )
    assert "new to the model: '12', '12 lb'" in outcome.err


def test_one_new_row_does_not_turn_the_others_round(read):
    X, _ = read(csv(a=NOISE, signup=DAYS.dt.strftime("%d/%m/%Y"), label=NOISE > 0))
    new = "a,signup\n1,02/11/2024\n1,03/25/2024\n"
    with pytest.raises(ValueError, match=r"Line 3.*order of day and month"):
        read(new, like=X)
    assert read(new, like=X, day_first=False)[0]["signup"].dt.month.tolist() == [2, 3]


@pytest.mark.parametrize("gap", ["NaT", "0000-00-00", "0000-00-00 00:00:00"])
def test_gaps_among_dates(gap, read):
    X, _ = read(csv(a=NOISE, day=DAYS.astype(str).mask(NOISE > 0.5, gap), y=NOISE > 0))
    assert X["day"].tolist() == DAYS.mask(NOISE > 0.5).tolist()


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M\u202f%p"])
def test_a_time_in_the_last_column_is_no_libsvm_pair(spelling, read):
    times = DAYS + pd.Timedelta("14:30:00")
    X, _ = read(csv(y=(NOISE > 0) * 1, a=NOISE, at=times.dt.strftime(spelling)), "y")
    assert X["at"].tolist() == times.tolist()


def test_a_dash_ends_a_whole_price(read):
    X, _ = read("price;y\nCHF 1,50;a\nCHF 4,-;b\nCHF 7,20-;a\n")
    assert X["price"].tolist() == [1.5, 4, -7.2]


def test_two_currencies_are_never_one_quantity(read):
    X, _ = read(csv(a=NOISE, price=["$1", "$1", "€4", "5"] * 50, y=NOISE > 0))
    assert X["price"].dtype == object
    X, _ = read(csv(a=NOISE, price=["$1", "2", "4", "5"] * 50, y=NOISE > 0))
    assert X["price"][:2].tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"'€5' is not a number in \$"):
        read("a,price\n1,€5\n", like=X)


def test_json_lines_with_a_first_row_unlabelled_and_a_list_dropped(read):
    lines = [f'{{"x": {j}.5, "tags": [1], "v": 0, "y": {j % 2}}}' for j in range(6)]
    X, y = read("\n".join(['{"x": 0, "v": 0}', *lines]), drop="tags")
    assert (list(X), y.name) == (["x", "v"], "y")
    assert read(lines[0], like=X)[0].to_numpy().tolist() == [[0.5, 0]]


def test_parquet_s_own_values_are_kept(read):
    midnights = DAYS[:4].dt.tz_localize("Asia/Tokyo")
    table = pd.DataFrame({"v": Decimal("1.125"), "at": midnights, "y": [0, 1, 1, 0]})
    X, _ = read(table.to_parquet(), decimal=",")
    assert X["v"].tolist() == [1.125] * 4
    assert X["at"].tolist() == midnights.dt.tz_convert(None).tolist()
    earlier, _ = read("v;y\n1,25;a\n2,5;b\n")
    assert read(table.to_parquet(), like=earlier)[0]["v"].tolist() == [1.125] * 4
