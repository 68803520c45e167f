"""Rows that contradict an assumption withdraw a certificate, and no others do."""

import itertools
import json
import warnings
from dataclasses import replace
from math import factorial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from pbgd_lit import (
    PBGD1,
    PBGD2,
    PBGD3,
    Certificate,
    CertifiedClassifier,
    LobagClassifier,
    SelfCertifiedClassifier,
    certify,
    certify_holdout,
    load_model,
    plot_certificates,
    read_table,
    save_model,
)
from pbgd_lit.checks.copies import chance_of_peak
from pbgd_lit.checks.order import late_errors, late_surprises
from pbgd_lit.experiments import mistakes
from pbgd_lit.tools.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:The certificate is withdrawn")


def rows(n=300, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 4)).round(3), columns=list("abcd"))
    return X, np.where(X.a + noise * rng.normal(size=n) > 0, "yes", "no")


def repeated(times, n=150):
    X, y = rows(n)
    order = np.random.default_rng(1).permutation(times * n) % n
    return X.iloc[order].reset_index(drop=True), y[order]


def upsampled(n_rare=25):
    X, y = rows(400)
    common, rare = np.flatnonzero(y == "no"), np.flatnonzero(y == "yes")[:n_rare]
    order = np.r_[common, np.random.default_rng(1).choice(rare, len(common))]
    return X.iloc[order], y[order]


def drifting(n=400):
    X, y = rows(n, noise=0.1)
    y[-n // 8 :] = np.where(X.a[-n // 8 :] < 0, "yes", "no")
    return X, y


def tree(X, y, groups=None, seed=0):
    model = CertifiedClassifier(DecisionTreeClassifier(), random_state=seed)
    return model.fit(X, y, groups).certificate_


def by_default(X, y):
    return CertifiedClassifier(random_state=0).fit(X, y).certificate_


def fitted(model):
    return lambda X, y: model.set_params(random_state=0).fit(X, y).certificate_


BY_A = SimpleNamespace(predict=lambda X: np.where(X.a > 0, "yes", "no"))
EARLIER = LogisticRegression().fit(*rows(seed=9))
WAYS = {
    "default": by_default,
    "tree": tree,
    "certify_holdout": lambda X, y: certify_holdout(EARLIER, X, y),
    "certify": lambda X, y: certify(LogisticRegression().fit(X, y), X, y),
    "PBGD1": fitted(PBGD1(kernel="linear")),
    "PBGD2": fitted(PBGD2(gamma=0.1)),
    "draw": fitted(SelfCertifiedClassifier("linear")),
    "PBGD3": fitted(PBGD3(gamma=0.1, C=1)),
    "Lobag": fitted(LobagClassifier(param_grid={"C": [1]}, n_estimators=30)),
}
MISTAKES = {
    "copies.*exactly 2 times.*groups": repeated(2),
    "copies.*exactly 3 times": repeated(3),
    "'yes'.*upsampled.*class_weight": upsampled(),
    "drift.*order of the table": drifting(),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("sign", MISTAKES)
def test_every_certificate_doubts_every_mistake(way, sign):
    with pytest.warns(UserWarning, match=sign) as caught:
        certificate = WAYS[way](*MISTAKES[sign])
    (doubt,) = certificate.doubts
    assert doubt in str(caught[-1].message) and certificate.verify()
    assert Certificate.from_json(certificate.to_json()) == certificate
    for shown in " ".join(str(certificate).split()), certificate._repr_html_():
        assert doubt[:10] in shown and "seed" not in shown
        assert "confidence" not in shown and "at most" not in shown


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("order", ["none", "label", "a"])
def test_honest_rows_are_not_doubted_however_they_are_sorted(way, order):
    X, y = rows()
    y[X.a > 0.8] = np.random.default_rng(0).choice(["yes", "no"], sum(X.a > 0.8))
    by = np.argsort({"none": X.index, "label": y, "a": X.a}[order], kind="stable")
    assert WAYS[way](X.iloc[by], y[by]).doubts == ()


IDS = {
    "counter": np.arange(300),
    "random": np.random.default_rng(0).integers(50_000, size=300),
    "text": [f"r-{k}" for k in range(300)],
    "time": pd.date_range("2024-01-01", periods=300, freq="1500ms"),
}


@pytest.mark.parametrize("kind", IDS)
def test_an_identifier_does_not_hide_copies(kind):
    X, y = repeated(2)
    assert "150 distinct rows" in by_default(X.assign(key=IDS[kind]), y).doubts[0]


def as_texts(X):
    return [" ".join(f"w{int(1000 * abs(v))}" for v in row) for row in X.to_numpy()]


FORMS = {
    "array": np.asarray,
    "float32": lambda X: X.to_numpy("float32"),
    "lists": lambda X: X.to_numpy().tolist(),
    "sparse": lambda X: sparse.csr_array(np.tile(X, 20)),
    "polars": pl.from_pandas,
    "images": lambda X: X.to_numpy().reshape(-1, 2, 2),
    "records": lambda X: X.to_dict("records"),
    "texts": as_texts,
}


@pytest.mark.parametrize("form", FORMS)
def test_copies_are_seen_in_any_form_of_rows(form):
    model = SimpleNamespace(predict=lambda X: ["no"] * np.shape(X)[0])
    for (X, y), n_doubts in (repeated(2), 1), (upsampled(), 1), (rows(), 0):
        assert len(certify_holdout(model, FORMS[form](X), y).doubts) == n_doubts


def test_upsampled_texts():
    X, y = upsampled()
    words = make_pipeline(CountVectorizer(), LogisticRegression())
    model = CertifiedClassifier(words, random_state=0).fit(as_texts(X), y)
    assert "upsampled" in model.certificate_.doubts[0]


def test_partial_copies_and_a_resampled_table():
    X, y = rows(400)
    part = np.r_[:400, :150]
    assert "150 distinct rows occur exactly 2" in tree(X.iloc[part], y[part]).doubts[0]
    drawn = np.random.default_rng(0).integers(400, size=800)
    assert "flatter" in tree(X.iloc[drawn], y[drawn]).doubts[0]
    assert "5 distinct" in tree(*upsampled(n_rare=5)).doubts[0]


def test_groups_settle_copies_unless_the_groups_are_copied():
    X, y = repeated(2)
    assert tree(X, y, groups=X.a.astype(str) + X.b.astype(str)).doubts == ()
    X, y = rows(200)
    again = np.r_[:200, :200]
    assert "copies" in tree(X.iloc[again], y[again], np.arange(400) // 4).doubts[0]
    assert "drift" in tree(*drifting(1200), np.arange(1200) // 3).doubts[0]


def lookup(rng, n, levels, one_hot=False, rate=0.5):
    X = np.column_stack([rng.integers(k, size=n) for k in levels])
    y = (np.random.default_rng(1).random(levels) < rate)[tuple(X.T)]
    wide = np.hstack([np.eye(k)[X[:, j]] for j, k in enumerate(levels)])
    return wide if one_hot else X, y ^ (rng.random(n) < 0.02)


def symptoms(rng, n):
    profiles, disease = (
        np.random.default_rng(1).integers(2, size=(40, 20)),
        rng.integers(40, size=n),
    )
    return profiles[disease] ^ (rng.random((n, 20)) < 0.02), disease % 2


def mostly_zero(rng, n):
    X = rng.normal(size=(n, 5)) * (rng.random((n, 1)) < 0.4)
    return X, X[:, 0] * rng.uniform(-0.5, 1, n) > 0


EQUAL_BY_CHANCE = {
    "twelve rows": lambda rng, n: lookup(rng, n, (2, 2, 3)),
    "a lookup table": lambda rng, n: lookup(rng, n, (4, 4, 4, 3, 3)),
    "one-hot": lambda rng, n: lookup(rng, n, (4, 4, 4, 3, 3), True),
    "a rare class": lambda rng, n: lookup(rng, n, (10, 10, 5), True, 0.03),
    "one category": lambda rng, n: lookup(rng, n, (200,)),
    "symptoms": symptoms,
    "mostly zero": mostly_zero,
}


@pytest.mark.parametrize("world", EQUAL_BY_CHANCE)
def test_rows_that_are_equal_by_chance_are_no_copies(world):
    for seed, n in itertools.product(range(4), (200, 600, 3000)):
        X, y = EQUAL_BY_CHANCE[world](np.random.default_rng(seed), n)
        assert all("drift" in doubt for doubt in tree(X, y, seed=seed).doubts)


@pytest.mark.parametrize("name", ["haberman", "usvotes", "breast_cancer", "sonar"])
def test_real_tables_with_equal_or_sorted_rows(name, data_folder):
    table = pd.read_csv(data_folder / f"{name}.csv.gz")
    assert by_default(table.drop(columns="label"), table.label).doubts == ()


def test_the_bank_s_rare_class_upsampled(raw_folder):
    X, y = (part[:1000] for part in read_table(raw_folder / "bank.csv"))
    assert by_default(X, y).doubts == ()
    no = y.index[y == "no"]
    index = [*no, *y[y == "yes"].sample(len(no), replace=True, random_state=0).index]
    assert "class_weight" in by_default(X.loc[index], y[index]).doubts[0]


DAYS = pd.date_range("2024-01-01", periods=400)
CLOCKS = {
    "dates": DAYS,
    "zoned": DAYS.tz_localize("UTC"),
    "objects": DAYS.date,
    "text": DAYS.strftime("%Y-%m-%d %H:%M:%S"),
    "months": DAYS.strftime("%Y-%m"),
    "with gaps": DAYS.where(np.arange(400) % 9 > 0),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_dates_give_the_order_of_a_shuffled_table(clock):
    X, y = drifting()
    order = np.random.default_rng(0).permutation(400)
    X, y = X.assign(when=CLOCKS[clock]).iloc[order], y[order]
    assert "order of 'when'" in certify_holdout(BY_A, X, y).doubts[0]
    born = X.rename(columns={"when": "date of birth"})
    assert certify_holdout(BY_A, born, y).doubts == ()


def test_a_model_that_learns_the_date_does_not_hide_drift():
    X, y = drifting()
    model = CertifiedClassifier(random_state=0).fit(X.assign(day=DAYS), y)
    assert "order of 'day'" in model.certificate_.doubts[0]


def test_dates_without_drift_limit_the_period():
    X, y = rows(400)
    found = by_default(X.assign(day=DAYS), y)
    assert not found.doubts
    assert any("same period" in note for note in found.notes)


def test_other_clocks():
    X, y = drifting()
    assert "drift" in tree(X.set_axis(DAYS)[::-1], y[::-1]).doubts[0]
    newest_first = X.assign(week=np.arange(400) // 7)[::-1]
    assert (
        "'week'"
        in certify_holdout(
            BY_A,
            newest_first,
            y[::-1],
        ).doubts[0]
    )
    numbered = X.assign(serial=np.arange(400))
    assert "order of the table" in certify_holdout(BY_A, numbered, y).doubts[0]


def test_the_tests_of_order_keep_their_levels():
    rng = np.random.default_rng(0)
    errors = sum(late_errors(rng.random(300) < 0.2, 0.05) > 0 for _ in range(1000))
    shares = (rng.binomial(7, rng.beta(0.5, 2, 100)) / 7 for _ in range(1000))
    assert 5 < errors <= 50
    assert 3 < sum(late_surprises(s, 0.02) > 0 for s in shares) <= 33


def test_the_chance_of_a_peak_is_that_of_poisson_counts():
    means = 3.0, 6.0, 8.0  # 6² = (3/2) × 3 × 8, the limit for k = 2

    def chance(counts):
        return np.prod(
            [m**c / factorial(c) for m, c in zip(means, counts, strict=True)]
        )

    alike = [(2 + j, 9 - 2 * j, 1 + j) for j in range(-1, 5)]
    expected = sum(map(chance, alike[:2])) / sum(map(chance, alike))
    assert chance_of_peak(2, 2, 9, 1) == pytest.approx(expected)


def test_a_doubt_changes_neither_the_model_nor_the_figures():
    X, y = repeated(2)
    model = CertifiedClassifier(GaussianNB(), random_state=0).fit(X, y)
    plain = CertifiedClassifier(GaussianNB(), random_state=0).fit(*rows(300))
    assert np.array_equal(model.holdout_rows_, plain.holdout_rows_)
    held = model.holdout_rows_
    assert model.certificate_.empirical_risk == np.mean(
        model.predict(X)[held] != y[held]
    )


@pytest.mark.parametrize("method", ["auto", "pbgd2"])
@pytest.mark.parametrize("sign", MISTAKES)
def test_the_command_line(sign, method, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = MISTAKES[sign]
    X.assign(label=y).to_csv("t.csv", index=False)
    fit = f"fit t.csv --method {method} --json --save m --report r.html --quiet"
    with warnings.catch_warnings(action="always"):
        assert main(fit.split()) == 0
    out, err = capsys.readouterr()
    (doubt,) = json.loads(out)["doubts"]
    assert f"warning: The certificate is withdrawn. {doubt}" in err
    assert "--seed" not in err and load_model("m").certificate_.doubts == (doubt,)
    page = (tmp_path / "r.html").read_text("utf-8").split("<details>")[0]
    assert "No guarantee" in page and "at most" not in page and "at least" not in page
    for command in ["verify", "m"], ["predict", "m", "t.csv"]:
        assert main(command) == 0
        assert doubt[:20] in " ".join("".join(capsys.readouterr()).split())


def test_a_file_s_unused_dates_give_the_order(tmp_path, capsys):
    X, y = drifting()
    table = X.assign(time=CLOCKS["text"], label=y).sample(frac=1, random_state=0)
    table.loc[[0, 1], "time"] = ["1700-01-01 00:00:00.1234567", None]
    table.to_csv(tmp_path / "t.csv", index=False)
    assert main(["fit", str(tmp_path / "t.csv"), "--json", "--quiet"]) == 0
    assert "order of 'time'" in json.loads(capsys.readouterr().out)["doubts"][0]


@pytest.mark.parametrize(
    ("name", "key", "words"),
    [
        ("every_row_twice", "doubts", "copies"),
        ("drift_in_time", "doubts", "order of 'time'"),
        ("label_copied", "notes", "'label_copy' alone gives the label"),
    ],
)
def test_sample_files_from_python_and_the_command(
    name, key, words, data_folder, capsys
):
    if not (path := data_folder.parent / "inputs" / f"{name}.csv").exists():
        pytest.skip("needs the folder inputs/ beside PBGD_LIT_DATA")
    table = pd.read_csv(path)
    assert (
        words in getattr(by_default(table.drop(columns="label"), table.label), key)[0]
    )
    assert main(["fit", str(path), "--json", "--quiet"]) == 0
    assert words in json.loads(capsys.readouterr().out)[key][0]


def test_doubts_stay_text_and_are_saved(tmp_path):
    X, y = upsampled()
    model = CertifiedClassifier(random_state=0).fit(X, np.char.add("<b>", y))
    assert "<b>" not in model.certificate_._repr_html_()
    save_model(model, tmp_path / "m")
    assert load_model(tmp_path / "m").certificate_ == model.certificate_
    assert "at most" in str(replace(model.certificate_, doubts=()))


@pytest.mark.parametrize(
    "mistake", ["twice, with ids", "upsampled", "drift, last tenth"]
)
def test_a_small_run_of_the_study(mistake):
    (cell,) = mistakes.mistake_cell("P2", 1000, mistake, "tree", 4, first_seed=0)
    assert cell["doubted"] >= 3 and cell["caught"] == cell["false"]


UNEVEN = np.random.default_rng(0).uniform(1, 9, 400).cumsum()
SIDE_COLUMNS = {
    "OrderDate": DAYS.strftime("%m/%d/%Y"),
    "ordered": DAYS.strftime("%d.%m.%Y"),
    "created_at": UNEVEN,
    "invoice": UNEVEN.astype(int),
    "quarter": np.arange(400) // 100,
    "year": 2023 + np.arange(400) // 300,
    "signup": np.random.default_rng(0).permutation(DAYS),
}


@pytest.mark.parametrize("name", SIDE_COLUMNS)
def test_no_column_of_times_hides_drift(name):
    X, y = drifting()
    X[name] = SIDE_COLUMNS[name]
    assert "drift" in certify_holdout(BY_A, X, y).doubts[0]


def test_a_sorted_feature_that_may_follow_time_is_named():
    X, y = drifting()
    certificate = certify_holdout(BY_A, X.assign(mileage=UNEVEN), y)
    assert not certificate.doubts and "sorted by 'mileage'" in certificate.notes[0]


@pytest.mark.parametrize("key", [np.r_[np.nan, :299], UNEVEN[:300]])
def test_nor_does_an_identifier_with_a_gap_or_fractions_hide_copies(key):
    X, y = repeated(2)
    assert "copies" in certify_holdout(BY_A, X.assign(key=key), y).doubts[0]


def test_held_out_rows_with_every_class_resampled():
    X, y = rows(500)
    drawn = X.groupby(y).sample(300, replace=True, random_state=0).index
    assert "resampled" in certify_holdout(BY_A, X.loc[drawn], y[drawn]).doubts[0]


def test_small_counts_in_one_class_are_not_upsampling():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=500)
    x = np.where(y, rng.lognormal(7, 1.5, 500).round(), rng.poisson(3, 500))
    assert tree(x[:, None], y).doubts == ()


def test_rows_of_rare_types_are_read():
    X, y = repeated(2)
    ends = pd.Series([pd.Timestamp.min, pd.Timestamp.max] * 150)
    lists = pl.Series([[1, 2]] * 300).to_pandas(use_pyarrow_extension_array=True)
    whole = (1000 * X).to_numpy()
    model = SimpleNamespace(predict=lambda X: ["no"] * len(X))
    for form in (
        X.assign(z=ends.groupby(X.a).transform("first")),
        X.assign(z=lists),
        whole.astype(">i4"),
        whole.astype(">f8"),
        X.to_records(index=False),
    ):
        assert "150 distinct" in certify_holdout(model, form, y).doubts[0]


def test_a_withdrawn_bound_is_not_drawn():
    both = {"copied": tree(*repeated(2)), "honest": tree(*rows())}
    ax = plot_certificates(both, ax=Figure().subplots())
    assert [bar.get_width() for bar in ax.patches] == [0, both["honest"].risk_bound]
    assert ax.texts[0].get_text() == "withdrawn"


@pytest.mark.filterwarnings("error")
def test_a_wrapped_learner_s_doubt_is_not_the_wrapper_s():
    X, y = repeated(2)
    model = CertifiedClassifier(PBGD1(kernel="linear"), random_state=0)
    assert model.fit(X, y, groups=X.a + 10 * X.b).certificate_.doubts == ()
