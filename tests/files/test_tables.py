import bz2
import gzip
import io
import lzma

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from pbgd_lit import CertifiedClassifier
from pbgd_lit.files import text as text_files

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "age": rng.integers(20, 80, 60).astype(float),
        "dose": rng.normal(0, 2, 60).round(2),
        "income": rng.uniform(900, 9000, 60).round(2),
        "site": rng.choice(["Nîmes", "Metz", "Le Mans"], 60),
    }
)
ROWS["cured"] = np.where(ROWS["dose"] + rng.normal(size=60) > 0, "yes", "no")
ROWS.loc[3, "dose"] = np.nan


def csv(table=ROWS, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def workbook(table=ROWS, cover=False, **options):
    file = io.BytesIO()
    with pd.ExcelWriter(file) as writer:
        if cover:
            pd.DataFrame({"About": ["Trial 7"]}).to_excel(
                writer, sheet_name="Cover", index=False
            )
        table.to_excel(writer, sheet_name="Rows", index=False, **options)
    return file.getvalue()


ARFF = """% A comment
@RELATION trial
@ATTRIBUTE age INTEGER
@attribute\tdose\tinteger
@attribute 'income' real
@attribute site{'Nîmes', Metz, 'Le Mans'}
@attribute cured {yes,no}

@DATA
""" + csv(header=False, na_rep="?").replace("Le Mans", "'Le Mans'")
HEAD, *BODY = csv().splitlines(keepends=True)
GROUPED = ROWS.assign(income=ROWS["income"].map("${:,.2f}".format))
FORMS = {
    "clean": csv(),
    "semicolons": csv(sep=";"),
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "spaces": csv(sep=" ", na_rep="NA"),
    "decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "no header, decimal commas": csv(sep=";", decimal=",", header=False),
    "no header": csv(header=False),
    "all quoted": csv(quoting=1),
    "thousands and currency": csv(GROUPED),
    "BOM": csv().encode("utf-8-sig"),
    "UTF-16": csv(sep="\t").encode("utf-16"),
    "UTF-16 without a mark": csv().encode("utf-16-le"),
    "Windows-1252": csv().encode("cp1252"),
    "CRLF": csv(lineterminator="\r\n"),
    "CR": csv(lineterminator="\r"),
    "title": "Trial 7, second round\n\n" + csv(),
    "padded title": "Trial 7;;;;\nExported;2024-01-05;;;\n;;;;\n" + csv(sep=";"),
    "sep hint": "sep=|\n" + csv(sep="|"),
    "comments": "# from the lab\n"
    + HEAD
    + "# round one\n"
    + "".join(BODY)
    + "The end\n",
    "total": csv() + "Total,12,345,,\n",
    "empty rows": "\n" + csv().replace("yes\n", "yes\n\n,,,,\n"),
    "spaces around cells": csv().replace(",", " , "),
    "trailing separators": csv().replace("\n", ",\n"),
    "repeated header": HEAD + "".join(BODY[:9]) + HEAD + "".join(BODY[9:]),
    "question marks": csv(na_rep="?"),
    "dashes": csv(na_rep="-"),
    "row numbers": csv(index=True),
    "R's row names": csv(index=True, index_label=False),
    "label spellings": csv().replace("yes\n", "YES \n", 2).replace("yes\n", "Yes\n", 3),
    "gzip": gzip.compress(csv().encode()),
    "bzip2": bz2.compress(csv().encode()),
    "bzip2, level 1": bz2.compress(csv().encode(), 1),
    "Parquet": ROWS.to_parquet(),
    "Parquet, with an index": ROWS.set_axis(np.arange(60) ** 2).to_parquet(),
    "JSON Lines": ROWS.to_json(orient="records", lines=True),
    "xz": lzma.compress(csv().encode()),
    "xlsx": workbook(),
    "xlsx, offset, after a cover": workbook(cover=True, startrow=3, startcol=2),
    "ARFF": ARFF,
}


def certificate(X, y):
    return CertifiedClassifier(random_state=0).fit(X, y).certificate_


@pytest.fixture(scope="module")
def clean_certificate():
    return certificate(ROWS.drop(columns="cured"), ROWS["cured"])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table_and_certificate(form, read, clean_certificate):
    X, y = read(FORMS[form])
    expected = ROWS.drop(columns="cured")
    assert "no header" in form or list(X) == list(expected)
    pd.testing.assert_frame_equal(
        X.set_axis(list(expected), axis=1),
        expected,
        check_dtype=False,
        check_exact=True,
    )
    assert y.tolist() == ROWS["cured"].tolist()
    assert certificate(X, y) == clean_certificate


def test_a_clean_file_gives_no_warning(read):
    read(csv())
    assert read.notes == ""


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_gives_the_same_table_as_csv(zero_based, read):
    X, y = (
        ROWS[["age", "dose", "income"]].fillna(0),
        np.where(ROWS["cured"] == "yes", 1, -1),
    )
    file = io.BytesIO()
    dump_svmlight_file(X, y, file, zero_based=zero_based, comment="a trial")
    X_read, y_read = read(file.getvalue())
    np.testing.assert_allclose(X_read, X, rtol=1e-15)
    assert certificate(X_read, y_read) == certificate(X, y)


def test_libsvm_columns_do_not_shift_without_index_zero(read):
    X, _ = read("1 0:5 2:7\n-1 1:6\n")
    new, y = read("1:8\n2:9 7:1\n", like=X)
    assert new.to_numpy().tolist() == [[0, 8, 0], [0, 0, 9]] and y is None
    assert "feature7" in read.notes


@pytest.mark.parametrize(
    ("name", "target", "shape", "classes"),
    [
        ("crx.data", None, (690, 15), {"+": 307, "-": 383}),
        ("breast-cancer-wisconsin.data", None, (699, 9), {2: 458, 4: 241}),
        ("bank.csv", "y", (4521, 16), {"no": 4000, "yes": 521}),
        ("vote.arff", None, (435, 16), {"democrat": 267, "republican": 168}),
        ("labor.arff", None, (57, 16), {"good": 37, "bad": 20}),
        ("heart_scale", None, (270, 13), {1: 120, -1: 150}),
        ("USvotes_train.dat", 0, (235, 16), {1: 87, -1: 148}),
        ("USvotes_test.dat", 0, (200, 16), {1: 81, -1: 119}),
    ],
)
def test_real_files(name, target, shape, classes, raw_folder, read):
    X, y = read((raw_folder / name).read_bytes(), target)
    assert (X.shape, y.value_counts().to_dict()) == (shape, classes)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["größer", "café", "niño", "€ 5–10"]),
        ("cp1250", ["Łódź", "Győr", "Plzeň", "Kraków"]),
        (
            "cp1251",
            ["Москва столица", "Новосибирск", "Екатеринбург", "здоровый человек"],
        ),
        (
            "shift_jis",
            ["東京の病院", "大阪にある会社", "これは日本語です", "ありがとう"],
        ),
    ],
)
def test_older_encodings(encoding, words, read):
    content = "n,word,y\n" + "".join(f"1,{word},a\n" for word in words * 5)
    X, _ = read(content.encode(encoding), encoding=encoding)
    assert X["word"].tolist() == words * 5 and read.notes == ""
    try:
        X, _ = read(content.encode(encoding))
    except ValueError as refusal:
        assert encoding != "cp1252" and "--encoding" in str(refusal)
    else:
        assert "encoding to be cp1252. Hint: --encoding" in read.notes
        assert (X["word"].tolist() == words * 5) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,234", "0,5"], {}, [1.234, 0.5]),
        (["1,234", "0.5"], {}, [1234, 0.5]),
        (["1.234", "2.000,5"], {}, [1234, 2000.5]),
        (["1,234", "17"], {"decimal": ","}, [1.234, 17]),
        (["1.234", "17"], {"decimal": ","}, [1234, 17]),
        (["1 234,5", "−2e-1"], {}, [1234.5, -0.2]),
        (["7%", "(3)", "4-", "00202"], {}, [0.07, -3, -4, 202]),
        (["1", "-999", "#DIV/0!"], {"missing": [-999, "#DIV/0!"]}, [1, np.nan, np.nan]),
    ],
)
def test_numbers(cells, options, values, read):
    X, _ = read("x;y\n" + "".join(f"{cell};a\n" for cell in cells), **options)
    np.testing.assert_array_equal(X["x"], values)


def test_unlabelled_rows_and_merged_labels_are_said_aloud(read):
    content = "x,y\n1,Yes\n2,yes\n3,\n4,YES \n5,?\n6,no\n7,yes\n"
    X, y = read(content)
    assert X["x"].tolist() == [1, 2, 4, 6, 7]
    assert y.tolist() == ["yes", "yes", "yes", "no", "yes"]
    assert "Dropped 2 rows without a label: line 4, 6" in read.notes
    assert "Took '?' for no label" in read.notes
    assert "'yes', 'Yes', 'YES' as one class" in read.notes
    assert read(content, merge_labels=False)[1].nunique() == 4


def test_labels_that_look_like_gaps_or_numbers(read):
    assert read("x,y\n1,-\n2,+\n3,None\n")[1].tolist() == ["-", "+", "None"]
    assert read("x,y\n1,+1\n2,1.0\n3,-1\n")[1].tolist() == [1, 1, -1]
    assert read("x,y\n1,NA\n2,EU\n", missing=[])[1].tolist() == ["NA", "EU"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("case", rng.permutation(60)),
        ("PatientID", rng.integers(10**6, size=60)),
        ("who", [f"Person {n}" for n in range(60)]),
    ],
)
def test_identifiers_are_left_out_by_name(name, values, read):
    content = csv(ROWS.assign(**{name: values}))
    assert name not in read(content, "cured")[0] and repr(name) in read.notes
    assert name in read(content, "cured", keep=name)[0]


def test_distinct_measurements_are_not_identifiers(read):
    paid = pd.DataFrame({"paid": rng.integers(10_000, 90_000, 60)})
    assert "paid" in read(csv(paid.join(ROWS)))[0]


def test_the_features_do_not_depend_on_the_labels(read):
    table = ROWS.assign(code=range(60), grade=["1", "2", "3+"] * 20)
    tables = [
        read(csv(table.assign(cured=labels)), "cured")[0]
        for labels in (ROWS["cured"], table["grade"], table["code"] > 29, [0, 1] * 30)
    ]
    assert all(X.equals(tables[0]) for X in tables)


def test_options_overrule_guesses(read):
    assert read("2023,2024,y\n1,2,a\n", header=True)[0].columns.tolist() == [
        "2023",
        "2024",
    ]
    assert len(read("a,b\nc,d\n", header=False)[0]) == 2
    assert read("a,b\nx:y\n1:u\n", separator=":", skip_rows=1)[1].name == "y"
    assert read("x,y\n01,a\n1,b\n", text=["x"])[0]["x"].tolist() == ["01", "1"]
    assert list(read(csv(), drop=["age", 1])[0]) == ["income", "site"]
    assert read("x,y\n1,ő\n".encode("cp1250"), encoding="cp1250")[1][0] == "ő"
    assert read(workbook(cover=True), sheet="Rows")[0].shape == (60, 4)
    assert read(csv(), "CURED")[1].name == read(csv(), "5")[1].name == "cured"


def test_new_rows_are_matched_by_name_and_keep_their_types(read):
    X, _ = read("dose,ward,y\n1,A,a\n2,7,b\n3,A,a\n4,true,b\n")
    new, y = read("note;WARD;dose\nx;7;0,5\nx;TRUE;\nx;B;1\n", like=X)
    assert new["ward"].tolist() == ["7", "True", "B"] and list(new) == ["dose", "ward"]
    np.testing.assert_array_equal(new["dose"], [0.5, np.nan, 1])
    assert y is None and "new to the model: 'B'" in read.notes
    assert read("y,ward,dose\nb,A,1\n", like=X)[1].tolist() == ["b"]
    with pytest.raises(ValueError, match="lacks 'dose'"):
        read("ward,y\nA,a\n", like=X)
    with pytest.raises(ValueError, match="Line 2, column 'dose': 'high'"):
        read("dose,ward\nhigh,A\n", like=X)


def test_new_rows_without_a_header_are_matched_by_position(read):
    X, _ = read("a,1,2\nb,3,4\na,5,6\n", 0)
    for content in "b,7,8\n", "7,8\n":
        assert read(content, like=X)[0].to_numpy().tolist() == [[7, 8]]
    with pytest.raises(ValueError, match="4 columns"):
        read("a,7,8,9\n", like=X)


def test_one_feature_with_decimal_commas(read):
    X, _ = read("dose,y\n1,a\n2,b\n")
    assert read("dose\n1,5\n2,5\n", like=X)[0]["dose"].tolist() == [1.5, 2.5]


def uncomputed_formula():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in ["x", "y"], ["=1+1", "a"]:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


REFUSED = [
    ("", {}, "no rows"),
    (HEAD, {}, "header and no rows"),
    ("y\na\nb\na\n", {}, "No column is left"),
    (csv() + "1,2,3,Metz\n", {}, "Line 62 has 4 cells"),
    (csv() + "1,2,3,Metz,no,7\n", {}, "Line 62 has 6 cells"),
    ("1,2\n" + csv(header=False), {}, "Line 1 has 2 cells"),
    (csv().replace("yes\n", '"yes\n', 1), {}, "quotation mark that is not closed"),
    (csv() + "7O,1,1,Metz,no\n", {}, "Line 62, column 'age': '7O'"),
    (csv() + "1,inf,1,Metz,no\n", {}, "Line 62, column 'dose'.* infinite"),
    ("x;y\n1,234;a\n17;b\n", {}, "Line 2, column 'x'.*--decimal"),
    ("x;y\n1.234;a\n17;b\n", {}, "--decimal"),
    ("x;y\n1.5;a\n2,5;b\n", {}, "Line 3, column 'x'"),
    ("2023,2024,outcome\n" + "1,2,a\n3,4,b\n" * 9, {}, "--header or --no-header"),
    ("a,yes\nb,no\nc,no\n" * 9, {}, "Line 1 .*'yes'.* could be a header"),
    ("7O,1,1,Metz,no\n" + csv(header=False), {}, "Line 1 .* could be a header"),
    (csv(), {"target": "dose"}, "'dose' holds measurements"),
    (csv(), {"target": "cure"}, "no column 'cure'.*'cured'"),
    (csv(), {"target": "0"}, "from 1 to 5"),
    (csv(), {"separator": "::"}, "--separator"),
    (csv(), {"encoding": "klingon"}, "--encoding"),
    (csv(), {"encoding": "ascii"}, "Line .* not ascii text"),
    (csv(), {"format": "xlsx"}, "not a readable .xlsx"),
    (gzip.compress(csv().encode())[:-30], {}, "compressed file is damaged"),
    (workbook()[:-99], {}, "not a readable .xlsx"),
    (workbook(), {"sheet": "Data"}, "not among 'Rows'"),
    (uncomputed_formula(), {}, "formulas without values"),
    (b"\xd0\xcf\x11\xe0" + bytes(99), {}, "old or encrypted Excel"),
    (rng.bytes(999), {}, "not .*text"),
    (ROWS.to_json(), {}, "JSON"),
    (ARFF + "1,2,3,Paris,no\n", {}, "line 70"),
    ("1 1:2\n-1 2:3\n1 3:1 2:1\n", {}, "Line 3 is not LIBSVM"),
    ("1 1:2\n-1 999999999:3\n", {}, "too large"),
    ("1 1:2\n-1 99999999999999999999:3\n", {}, "Line 2"),
]


@pytest.mark.parametrize(
    ("content", "options", "message"), REFUSED, ids=[r[2] for r in REFUSED]
)
def test_refusals_name_the_cause(content, options, message, read):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize("form", ["clean", "gzip", "xlsx", "ARFF", "spaces"])
@pytest.mark.parametrize(
    ("limit", "value"), [("MOST_BYTES", 1200), ("MOST_CELLS", 200)]
)
def test_size_limits(form, limit, value, read, monkeypatch):
    monkeypatch.setattr(text_files, limit, value)
    with pytest.raises(ValueError, match="too large"):
        read(FORMS[form])


@pytest.mark.parametrize(
    "form", ["clean", "padded title", "spaces", "ARFF", "xlsx", "gzip"]
)
def test_damage_is_read_or_refused_but_never_crashes(form, read):
    content = FORMS[form]
    original = content.encode() if isinstance(content, str) else content
    damage, refusals = np.random.default_rng(1), 0
    for _ in range(60):
        data = bytearray(
            original[: damage.choice([len(original), damage.integers(1, 300)])]
        )
        for place in damage.integers(len(data), size=3):
            data[place] = damage.choice(list(b"\n\"',;:{}@ 1a\xff"))
        try:
            X, y = read(bytes(data))
            assert len(X) == len(y) > 0
        except ValueError as error:
            assert type(error) is ValueError and str(error)[0].isupper()
            refusals += 1
    assert refusals > 0


def test_new_rows_keep_the_decimal_mark_that_one_cell_showed(read):
    X, _ = read("price\ty\n2.345\ta\n,50\tb\n")
    assert read("price\ty\n1.234\ta\n", like=X)[0]["price"][0] == 1234
    assert read("price,y\n1.234,a\n0.5,b\n", like=X)[0]["price"][0] == 1.234
    for changed in "price,y\n1.234,a\n", "price\ty\n1.234\ta\n0.5\tb\n":
        with pytest.raises(ValueError, match="--decimal"):
            read(changed, like=X)
        assert read(changed, like=X, decimal=".")[0]["price"][0] == 1.234


def test_new_rows_keep_the_encoding_separator_sheet_and_gaps(read):
    options = {"encoding": "cp1250", "separator": ":", "missing": ["999"]}
    X, _ = read("n:town:y\n1:Győr:a\n999:NA:b\n".encode("cp1250"), **options)
    for encoding in "cp1250", "utf-8":
        new, _ = read("n:town\n999.0:Győr\n2:NA\n".encode(encoding), like=X)
        assert new.fillna(-1).to_numpy().tolist() == [[-1, "Győr"], [2, "NA"]]
    assert read("n:town\n999:NA\n", like=new)[0]["n"].isna().all()

    file = io.BytesIO()
    with pd.ExcelWriter(file) as writer:
        ROWS[:5].to_excel(writer, sheet_name="Draft", index=False)
        ROWS.to_excel(writer, sheet_name="Final", index=False)
    X, _ = read(file.getvalue(), sheet="Final")
    assert len(read(file.getvalue(), like=X)[0]) == 60


def test_the_decimal_option_leaves_a_workbooks_numbers_alone(read):
    content = workbook(pd.DataFrame({"x": [2.345, "1.234", "0,5"], "y": list("aba")}))
    assert read(content, decimal=",")[0]["x"].tolist() == [2.345, 1234, 0.5]


def test_an_empty_column_is_kept_and_named(read):
    X, _ = read(csv(ROWS.assign(site="")))
    assert "site" in X and "no values in 'site'" in read.notes


@pytest.mark.parametrize("gap", ["", "?", "-"])
def test_a_lone_number_is_read_alike_in_a_counted_row_and_a_new_one(gap, read):
    rows = "x,rare,y\n" + f"1,{gap},a\n2,{gap},b\n"
    counted, _ = read(rows + "3,0,a\n")
    new, _ = read(rows + "3,0,a\n", like=read(rows)[0])
    pd.testing.assert_frame_equal(new, counted)


@pytest.mark.parametrize("missing", [None, ["0"]])
def test_rare_libsvm_features_are_warned_of(missing, read):
    common = "".join(f"{n % 2} 1:{n} 2:1\n" for n in range(200))
    read(common, missing=missing)
    assert "VarianceThreshold" not in read.notes
    read(common + "1 3:1\n", missing=missing)
    assert "VarianceThreshold" in read.notes


def test_a_category_called_total_is_no_footnote(read):
    rows = "operation,age,y\npartial,61,a\npartial,48,b\ntotal,70,a\ntotal,55,b\n"
    X, _ = read(rows + "Grand total,234,\n")
    assert X["operation"].tolist() == ["partial", "partial", "total", "total"]
    assert read("operation,age\ntotal,66\n", like=X)[0]["age"].tolist() == [66]
    assert len(read("operation,Total,y\nx,1,a\nz,2,b\nTotal,3,4\n")[0]) == 2


def test_a_first_new_row_of_known_words_is_no_header(read):
    rows = "red,round,a\n" + "blue,flat,b\ngreen,long,a\n" * 9
    X, _ = read(rows, header=False)
    new = "red,round\n" + "blue,flat\n" * 12
    assert len(read(new, like=X)[0]) == 13


def test_copies_that_chance_explains_are_not_reported(read):
    draw = np.random.default_rng(0)
    kinds, sizes = draw.choice(["a", "b"], 400), draw.normal(size=400).round(2)
    read(csv(pd.DataFrame({"kind": kinds, "size": sizes, "y": [0, 1] * 200})))
    assert read.notes == ""
