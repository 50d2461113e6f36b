"""Labels, levels and durations as people type and save them."""

import datetime
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nestnet import CoxNetCV, LassoCV, LogisticNetCV, nested_cv
from tests.support.comparisons import assert_same_bits, listed
from tests.support.problems import simulate

PROBLEM = simulate("multinomial")
X, CODES, ROWS = PROBLEM.X, PROBLEM.y, np.arange(160)
Y = 3.0 * CODES + np.sin(ROWS)
NAMES = np.array(["Bern", "Genève", "Zürich 2"])
SPELLINGS = [
    str,
    " {}".format,
    "{}\t\xa0".format,
    lambda name: unicodedata.normalize("NFD", name),
    lambda name: name.replace(" ", "\xa0").replace("B", "\uff22"),
]
CLEAN = NAMES[CODES].tolist()
TYPED = [SPELLINGS[row % 5](name) for row, name in enumerate(CLEAN)]
COLUMNS = [
    list,
    np.array,
    pd.Series,
    pd.Categorical,
    pl.Series,
    lambda values: pl.DataFrame({"y": values}).cast(pl.Categorical),
    lambda values: pa.array(values).dictionary_encode(),
    lambda values: pa.table({"y": pa.array(values).dictionary_encode()}),
    lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values).dictionary_encode())),
]
each_column = pytest.mark.parametrize("column", COLUMNS)
each_frame = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


def fit_levels(values, frame=pd.DataFrame):
    return LassoCV(lambdas=0.01).fit(frame({"z": values}), Y)


@each_frame
def test_spaces_and_unicode_forms_make_no_new_level(frame):
    model = fit_levels(TYPED, frame)
    assert_same_bits(model, fit_levels(CLEAN))
    assert np.array_equal(model.predict(frame({"z": TYPED})), model.predict(frame({"z": CLEAN})))


@each_column
def test_spaces_and_unicode_forms_make_no_new_class(column):
    model = LogisticNetCV(lambdas=0.01, class_weight={"Bern ": 2}).fit(X, column(TYPED))
    expected = PROBLEM.fit(lambdas=0.01, class_weight={0: 2})
    assert model.classes_.tolist() == NAMES.tolist()
    assert_same_bits(model, expected)
    assert model.score(X, column(TYPED)) == np.mean(expected.predict(X) == CODES)


def test_classes_typed_in_one_way_keep_it_whatever_is_held_out():
    padded = np.char.add(" ", NAMES)
    assert set(LogisticNetCV(lambdas=0.01).fit(X, padded[CODES]).predict(X)) == set(padded)
    labels = np.where(ROWS % 4 == 0, CLEAN, padded[CODES])
    folds = nested_cv(LogisticNetCV(lambdas=0.01), X, labels, cv=ROWS % 4).folds
    assert folds[0].model.classes_.tolist() == padded.tolist()
    assert folds[1].model.classes_.tolist() == NAMES.tolist()


def test_a_single_split_reports_y_as_its_model_spells_it():
    labels = np.where(ROWS % 4 == 0, CLEAN, np.char.add(" ", CLEAN))
    split = [(ROWS[ROWS % 4 > 0], ROWS[ROWS % 4 == 0])]
    typed, coded = (nested_cv(LogisticNetCV(lambdas=0.01), X, y, cv=split) for y in (labels, CODES))
    assert typed.y.tolist() == typed.model.classes_[CODES].tolist()
    assert typed.pooled_auc == coded.pooled_auc
    assert "(0 rows)" not in " ".join(str(typed).split())


@pytest.mark.parametrize("argument", ["groups", "cv"])
def test_groups_and_folds_ignore_case_too(argument):
    typed = [name.upper() if row % 2 else name for row, name in enumerate(TYPED)]
    first, second = (
        nested_cv(LassoCV(lambdas=0.1), X, Y, **{"cv": 3} | {argument: labels})
        for labels in (typed, CODES)
    )
    assert listed(first.folds) == listed(second.folds)


def test_levels_and_classes_that_differ_only_in_case_must_be_declared():
    genotypes = np.array(["AA", "Aa", "aa"])[CODES]
    with pytest.raises(ValueError, match=r"'z' .*'AA' and 'Aa'"):
        fit_levels(genotypes)
    with pytest.raises(ValueError, match="y has both 'AA' and 'Aa'"):
        LogisticNetCV().fit(X, genotypes)
    for column in COLUMNS[3:4] + COLUMNS[5:]:
        assert len(LogisticNetCV(lambdas=0.1).fit(X, column(genotypes.tolist())).classes_) == 3
    model = fit_levels(pd.Categorical(genotypes))
    assert model.predict(pd.DataFrame({"z": ["aa", "Aa "]})) == pytest.approx([6, 3], abs=0.2)
    with pytest.warns(UserWarning, match="'aA'"):
        model.predict(pd.DataFrame({"z": ["aA"]}))


@each_column
@pytest.mark.parametrize("gap", ["", " ", None])
@pytest.mark.parametrize("argument", ["y", "groups"])
def test_a_blank_or_null_label_is_missing(column, gap, argument):
    labels = column([*CLEAN[:5], gap, *CLEAN[6:]])
    with pytest.raises(ValueError, match=rf"{argument} has 1 missing .* row 5"):
        LogisticNetCV().fit(X, **{"y": CODES} | {argument: labels})


@each_frame
def test_a_blank_level_is_the_missing_level(frame):
    blank, null = (np.where(ROWS % 7 == 0, gap, CLEAN).tolist() for gap in (" ", None))
    assert_same_bits(fit_levels(blank, frame), fit_levels(null, frame))


@each_frame
@pytest.mark.parametrize(
    ("levels", "later"),
    [
        (["01", "02", "10"], [1, 2, 10]),
        (["01", "02", "10"], [1.0, 2.0, 10.0]),
        (["0.50", "1.0", "x"], ["0.5", "1", "X"]),
        ([False, True, True], [0, 1, 1]),
        ([0, 1, 1], [False, True, True]),
        ([False, True, True], ["FALSE", "TRUE", "true"]),
    ],
)
def test_predict_finds_the_one_level_that_a_value_stands_for(frame, levels, later):
    model = fit_levels(pd.Categorical(np.array(levels)[CODES]))
    expected = model.predict(pd.DataFrame({"z": levels}))
    assert np.array_equal(model.predict(frame({"z": later})), expected)


def test_a_value_that_could_stand_for_two_levels_is_unseen():
    model = fit_levels(pd.Categorical(np.array(["01", "001", "2"])[CODES]))
    with pytest.warns(UserWarning, match="'1' in 'z'"):
        assert model.predict(pd.DataFrame({"z": [1]})) == pytest.approx(Y.mean())


@pytest.mark.parametrize(
    "levels",
    [
        "<50|>=50",
        "≤20|20–50|> 50",
        "0|1|2|3+",
        "0|1|2|3 or more",
        "0|1-2|3 to 5",
        "< 1 year|1 year|2 years|3 years|10+ years",
        "<5 mg|5-10 mg|>10 mg",
        "$0-$999|$1,000-$4,999|$5,000+",
        "1st|2nd|3rd",
        "1a|2a|3a|3b",
        "3G|4G|5G",
        "1 low|2 medium|3 high",
        "HPV 16|HPV 18|HPV 31",
        "Jan|Feb|March",
        "MARCH1|SEPT2|DEC1",
        "m²|m2|m³",
    ],
)
def test_bands_and_codes_are_levels(levels):
    names = fit_levels(np.resize(levels.split("|"), 160)).feature_names_
    assert set(names) == {f"z={level}" for level in levels.split("|")}


@pytest.mark.parametrize(
    "form",
    [
        *(
            "{} mg",
            "{}mg",
            "{}g",
            "{}.5 kg/m2",
            "{} kg/m²",
            "{} °C",
            "{} µg/L",
            "{} years",
            "{}e-5",
        ),
        *("USD {}", "{} EUR", "¥{}", "R$ {},50", "{} €", "-${}", "{}%"),
    ],
)
@pytest.mark.parametrize("distinct", [3, 40])
def test_numbers_with_units_are_refused(form, distinct):
    with pytest.raises(ValueError, match="'z' of X holds numbers as text"):
        fit_levels([form.format(5 + row % distinct) for row in ROWS])


@pytest.mark.parametrize("levels", ["<0.5|0.7|1.2|3", "<5|7|12|33|48", "n/a|1|2|3"])
def test_measurements_with_a_limit_are_refused(levels):
    with pytest.raises(ValueError, match=f"numbers as text, such as '{levels.split('|')[0]}'"):
        fit_levels(np.resize(levels.split("|"), 160))


@pytest.mark.parametrize(
    "form",
    [
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%b %Y", "%b-%y", "%d%b%Y", "%Y-%b-%d", "%d-%b"),
        *("%a, %d %b %Y %H:%M", "%dth %B %Y", "%d. März %Y"),
    ],
)
def test_dates_with_month_names_are_refused(form):
    with pytest.raises(ValueError, match="'z' of X holds dates"):
        fit_levels(
            np.resize(pd.date_range("2020-01-05", periods=9, freq="17D").strftime(form), 160)
        )


@pytest.mark.parametrize(
    "make",
    [
        lambda time, event: (time, event),
        lambda time, event: (np.array(time, "m8[h]"), event),
        lambda time, event: pd.DataFrame({"time": time, "event": event}),
        lambda time, event: pl.DataFrame({"event": event > 0, "time": time}),
    ],
)
def test_timedeltas_are_days(make):
    hours, event = np.ceil(100 * simulate("efron").y[:, 0]), simulate("efron").y[:, 1]
    y = make([datetime.timedelta(hours=value) for value in hours], event)
    model, expected = (CoxNetCV(lambdas=0.05).fit(X, v) for v in (y, np.c_[hours / 24, event]))
    assert_same_bits(model, expected)
    assert model.event_times_ == pytest.approx(expected.event_times_)


def test_columns_that_cannot_be_matched_by_name_get_a_warning():
    named, numbered = pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(X)
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        LassoCV().fit(named, Y).predict(X)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        LassoCV().fit(X, Y).predict(named)
    assert LassoCV().fit(numbered, Y).predict(X) == pytest.approx(
        LassoCV().fit(X, Y).predict(numbered)
    )


@pytest.mark.parametrize(
    "levels", ["0/0 0/1 1/1", "0|0 0|1 1|0 1|1", "./. 0/1 1/1 1/2", "0 1 0/1", "0/0/1 0/1/1 1/1/1"]
)
def test_genotypes_are_levels(levels):
    names = fit_levels(np.resize(levels.split(), 160)).feature_names_
    assert set(names) == {f"z={level}" for level in levels.split()}


def test_blood_pressures_are_not_genotypes():
    with pytest.raises(ValueError, match="numbers as text"):
        fit_levels([f"{110 + row % 30}/80" for row in ROWS])


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series, pa.array])
def test_byte_strings_are_tidied_like_text(column):
    typed = column([name.encode() for name in TYPED])
    model = LogisticNetCV(lambdas=0.01, class_weight={b"Bern ": 2}).fit(X, typed)
    expected = PROBLEM.fit(lambdas=0.01, class_weight={0: 2})
    assert model.classes_.tolist() == [name.encode() for name in NAMES]
    assert_same_bits(model, expected)
    assert model.score(X, typed) == model.score(X, CLEAN) == expected.score(X, CODES)
    first, second = (
        nested_cv(LassoCV(lambdas=0.1), X, Y, groups=groups, cv=3) for groups in (typed, CODES)
    )
    assert listed(first.folds) == listed(second.folds)


@each_frame
def test_byte_strings_are_the_levels_that_they_spell(frame):
    assert_same_bits(fit_levels([name.encode() for name in TYPED], frame), fit_levels(CLEAN))


def test_byte_classes_are_kept_as_typed_and_checked_like_text():
    model, latin = LogisticNetCV(lambdas=0.01), np.array([b"a ", b"\xe8 ", b"\xe9 "])
    assert set(model.fit(X, latin[CODES]).predict(X)) == set(latin)
    with pytest.raises(ValueError, match="differ only in case"):
        model.fit(X, np.array([b"a", b"A", b"b"])[CODES])
    for gap in (b" ", np.nan):
        with pytest.raises(ValueError, match="missing value"):
            model.fit(X, [gap, *latin[CODES][1:]])
