"""Genotypes read what bed-reader reads, and predictions follow variants and alleles."""

import copy
import pickle
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from bed_reader import open_bed, to_bed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA

import nestnet
from nestnet import Blocks, Genotypes, LassoCV, nested_cv
from tests.support.comparisons import assert_same_bits
from tests.support.genotypes import dosages

CALLS = dosages(203, 300)
NAMES = np.array([f"rs{j}" for j in range(300)])
Y = np.nan_to_num(CALLS[:, :3] - 1) @ [1.0, -1.0, 0.7] + np.random.default_rng(5).normal(size=203)
SETTINGS = {"impute": "mean", "lambdas": [0.2, 0.1], "cv": 3}


def write(path, calls=CALLS, names=NAMES, first="A", second="G"):
    width = calls.shape[1]
    alleles = {
        "allele_1": np.broadcast_to(first, width),
        "allele_2": np.broadcast_to(second, width),
    }
    to_bed(path, calls.copy(), {"sid": names[:width], "bp_position": np.arange(width)} | alleles)
    return path


@pytest.fixture
def bed(tmp_path):
    return write(tmp_path / "cohort.v1.bed")


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 30, 203])
def test_a_file_is_read_as_bed_reader_reads_it(tmp_path, rows):
    path = write(tmp_path / "a.bed", CALLS[:rows])
    G = Genotypes.from_bed(path)
    with open_bed(path) as reader:
        assert_array_equal(G, reader.read())
        assert_array_equal(G.variants, reader.sid)
        assert_array_equal(G.samples, reader.iid)
        assert_array_equal(G.alleles, np.column_stack([reader.allele_1, reader.allele_2]))
    assert (G.shape, len(G), G.nbytes) == ((rows, 300), rows, path.stat().st_size - 3)


def test_a_file_may_be_named_by_its_prefix(bed):
    assert Genotypes.from_bed(str(bed).removesuffix(".bed")).path == str(bed)


@pytest.mark.parametrize("code", [1, 2, 3, None])
def test_padding_bits_are_no_calls(bed, code):
    before = LassoCV(**SETTINGS).fit(Genotypes.from_bed(bed), Y)
    content = np.fromfile(bed, np.uint8)
    noise = np.random.default_rng(0).integers(4, size=300, dtype=np.uint8)
    content[3:].reshape(300, -1)[:, -1] |= (noise if code is None else code) << 6
    content.tofile(bed)
    assert_array_equal(Genotypes.from_bed(bed), CALLS)
    assert_same_bits(LassoCV(**SETTINGS).fit(Genotypes.from_bed(bed), Y), before)


def without_lines(count):
    return lambda text: b"".join(text.splitlines(keepends=True)[:-count])


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".bed", lambda b: b[:-1], "truncated"),
        (".bed", lambda b: b[:3], "truncated"),
        (".bed", lambda b: b + b"\0", "another length"),
        (".bed", lambda b: b"", "magic number"),
        (".bed", lambda b: b"\x1f\x8b" + b[2:], "magic number"),
        (".bed", lambda b: b[:2] + b"\0" + b[3:], "sample-major"),
        (".bim", without_lines(1), "299 variants in cohort.v1.bim"),
        (".bim", lambda b: b[:-8], "Line 300 of .*bim"),
        (".bim", lambda b: b"", "bim' is empty"),
        (".fam", without_lines(4), "199 samples in cohort.v1.fam"),
        (".fam", without_lines(1), "more than the 202 samples"),
        (".fam", lambda b: b + b"0 new 0 0 0 0\n", "fewer than the 204 samples"),
    ],
)
def test_a_damaged_file_gets_a_clear_error(bed, suffix, damage, message):
    file = bed.with_suffix(suffix)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ValueError, match=message):
        Genotypes.from_bed(bed)


@pytest.mark.parametrize("suffix", [".bed", ".bim", ".fam"])
def test_an_absent_file_is_named(bed, suffix):
    bed.with_suffix(suffix).unlink()
    with pytest.raises(FileNotFoundError, match=f"cohort.v1{suffix}"):
        Genotypes.from_bed(bed)


@pytest.mark.skipif("sys.platform == 'win32'", reason="Windows does not shorten a mapped file")
def test_a_file_that_is_cut_after_it_was_opened_gets_an_error(bed):
    G = Genotypes.from_bed(bed)
    bed.write_bytes(b"")
    with pytest.raises(ValueError, match="cut short"):
        LassoCV(**SETTINGS).fit(G, Y)


def test_variants_without_a_name_of_their_own_get_one(tmp_path):
    names, second = np.array([".", "rs1", "rs1", "rs1", "rs2"]), list("GGTTG")
    G = Genotypes.from_bed(write(tmp_path / "a.bed", CALLS[:, :5], names, "T", second))
    assert G.variants.tolist() == ["0:0:G:T", "rs1:G:T", "rs1:T:T", "rs1:T:T#2", "rs2"]


FORMS = {
    "float32": lambda x: np.asfortranarray(x, np.float32),
    "negative": lambda x: np.nan_to_num(x, nan=-127).astype(np.int8),
    "masked": lambda x: np.ma.array(np.nan_to_num(x, nan=9).astype(np.uint8), mask=np.isnan(x)),
    "lists": lambda x: np.where(np.isnan(x), None, x).tolist(),
    "pandas": lambda x: pd.DataFrame(x).astype("Int8"),
    "polars": lambda x: pl.DataFrame(x, nan_to_null=True).cast(pl.Int8),
    "sparse": sparse.csr_array,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_dosages_is_packed(form):
    assert_array_equal(Genotypes.from_array(form(CALLS)), CALLS)


def test_a_large_array_is_packed_in_pieces():
    calls = np.random.default_rng(0).integers(-1, 3, (1101, 1100), dtype=np.int8)
    assert_array_equal(Genotypes.from_array(calls), np.where(calls < 0, np.nan, calls))


@pytest.mark.parametrize(
    ("given", "labels", "message"),
    [
        ([[0, 1], [3, 1]], {}, "3 in row 1, column 0"),
        ([[0, 0.5]], {}, "0.5 in row 0, column 1"),
        ([[0, np.inf]], {}, "inf in row 0"),
        ([0, 1], {}, r"shape \(2,\)"),
        ([["AA", "AG"]], {}, "numbers 0, 1 and 2"),
        ([[0, 1]], {"variants": ["a"]}, "each of the 2"),
        ([[0, 1]], {"variants": ["a", "a"]}, "'a' 2 times"),
        ([[0, 1]], {"alleles": [("A", "G")] * 2}, "Pass variants="),
        ([[0, 1]], {"variants": ["a", "b"], "alleles": ["A", "G"]}, "a pair"),
    ],
)
def test_bad_dosages_are_refused(given, labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Genotypes.from_array(given, **labels)


@pytest.mark.parametrize(
    "key", [slice(7, 90, 3), slice(None, None, -1), [5, -1, 5], np.arange(203) % 3 > 0]
)
def test_views_are_as_numpy_s(key):
    G, calls = Genotypes.from_array(CALLS[:, :203], variants=NAMES[:203]), CALLS[:, :203]
    assert_array_equal(G[key], calls[key])
    assert_array_equal(G[:, key][key], calls[:, key][key])
    assert_array_equal(G[key, key][1:, 1], calls[key][:, key][1:, [1]])
    assert_array_equal(G[:, NAMES[:203][key]], calls[:, key])


def test_a_bad_view_is_refused(bed):
    G = Genotypes.from_bed(bed)
    with pytest.raises(KeyError, match="no variant 'rs999'"):
        G[:, ["rs999"]]
    with pytest.raises(IndexError, match="203"):
        G[[203]]
    with pytest.raises(ValueError, match="'rs1' 2 times"):
        LassoCV(**SETTINGS).fit(G[:, [1, 1]], Y)
    with pytest.raises(ValueError, match="rows and columns"):
        LassoCV(**SETTINGS).fit(G[:, []], Y)


def test_missing_calls_need_impute(bed):
    with pytest.raises(
        ValueError, match=f"{np.isnan(CALLS).sum():,} missing values.*'rs0'.*impute"
    ):
        LassoCV().fit(Genotypes.from_bed(bed), Y)


def test_a_mapped_view_pickles_as_its_path(bed):
    view = Genotypes.from_bed(bed)[3:, 10:]
    content = pickle.dumps(view)
    assert len(content) < 500
    assert_array_equal(copy.deepcopy(view[::2, ::-1]), CALLS[3::2, :9:-1])
    del view
    assert_array_equal(pickle.loads(content), CALLS[3:, 10:])
    write(bed, CALLS[::-1])
    with pytest.raises(ValueError, match="has changed"):
        pickle.loads(content)


def test_a_view_in_memory_pickles_only_its_variants():
    G = Genotypes.from_array(CALLS, variants=NAMES)
    content = pickle.dumps(G[5:, [9, 2]])
    assert len(content) < G.nbytes / 10
    assert_array_equal(pickle.loads(content), CALLS[5:, [9, 2]])
    assert pickle.loads(content).variants.tolist() == ["rs9", "rs2"]
    assert joblib.hash(G) != joblib.hash(G[::-1])


def saved(model, folder):
    model.save(folder / "model.json")
    return nestnet.load(folder / "model.json")


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize(
    "keep", [lambda m, _: m, lambda m, _: pickle.loads(pickle.dumps(m)), saved]
)
def test_predict_matches_variants_and_flips_swapped_alleles(bed, tmp_path, keep, blocks):
    def inputs(path):
        G = Genotypes.from_bed(path)
        return (
            Blocks(clinical=pd.DataFrame({"age": np.sin(np.arange(203))}), snps=G) if blocks else G
        )

    model = LassoCV(**SETTINGS).fit(inputs(bed), Y)
    swapped, order = np.arange(300) % 2 == 0, np.random.default_rng(0).permutation(300)
    calls = np.c_[np.where(swapped, 2 - CALLS, CALLS)[:, order], CALLS[:, :1]]
    first, second = (np.r_[np.where(swapped, *pair)[order], ["C"]] for pair in ("GA", "AG"))
    other = write(tmp_path / "other.bed", calls, np.r_[NAMES[order], ["extra"]], first, second)
    assert_array_equal(keep(model, tmp_path).predict(inputs(other)), model.predict(inputs(bed)))
    if not blocks:
        filled = np.where(np.isnan(CALLS), np.nanmean(CALLS, axis=0), CALLS)
        assert_allclose(model.predict(inputs(other)), filled @ model.coef_ + model.intercept_)
        assert model.feature_names_in_.tolist() == NAMES.tolist()


def test_predict_refuses_absent_variants_and_other_alleles(bed, tmp_path):
    G = Genotypes.from_bed(bed)
    model = LassoCV(**SETTINGS).fit(G, Y)
    with pytest.raises(ValueError, match="'rs0' is missing"):
        model.predict(G[:, 1:])
    with pytest.raises(ValueError, match="'rs0' has alleles A/C in X, but had A/G"):
        model.predict(Genotypes.from_bed(write(tmp_path / "b.bed", second="C")))


def test_an_allele_that_no_sample_has_may_be_unnamed(bed, tmp_path):
    model = LassoCV(**SETTINGS).fit(Genotypes.from_bed(bed), Y)
    only_a = Genotypes.from_bed(
        write(tmp_path / "b.bed", np.zeros((2, 300)), first="0", second="A")
    )
    assert_allclose(model.predict(only_a), 2 * model.coef_.sum() + model.intercept_)


def test_frames_and_arrays_can_stand_in_at_predict(bed):
    G = Genotypes.from_bed(bed)
    model = LassoCV(**SETTINGS).fit(G, Y)
    assert_allclose(
        model.predict(pd.DataFrame(CALLS, columns=NAMES).iloc[:, ::-1]), model.predict(G)
    )
    with pytest.warns(UserWarning, match="matched by position"):
        assert_allclose(model.predict(Genotypes.from_array(CALLS)), model.predict(G))


def test_no_step_of_a_nested_run_widens_the_calls():
    rng = np.random.default_rng(0)
    G = Genotypes.from_array(rng.integers(3, size=(4000, 4000), dtype=np.int8))
    y = np.asarray(G[:, 0])[:, 0] + rng.normal(size=4000)
    tracemalloc.start()
    nested_cv(LassoCV(lambdas=[0.2, 0.1], cv=2), G, y, cv=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * G.nbytes


@pytest.mark.parametrize("in_blocks", [False, True])
def test_variants_and_blocks_are_matched_before_a_transformer(tmp_path, in_blocks):
    calls, ages = np.nan_to_num(CALLS), pd.DataFrame({"age": np.sin(9 * Y), "weight": np.cos(Y)})
    G = Genotypes.from_bed(write(tmp_path / "a.bed", calls))[:, :40]
    other = Genotypes.from_bed(write(tmp_path / "b.bed", 2 - calls, first="G", second="A"))[:, ::-1]
    if in_blocks:
        G, other = Blocks(ages=ages, snps=G), Blocks(snps=other, ages=ages[["weight", "age"]])
    model = LassoCV(**SETTINGS, preprocess=PCA(20)).fit(G, Y)
    assert model.coef_.any()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(other), model.predict(G))


def test_samples_that_are_named_in_another_order_are_refused(bed):
    G = Genotypes.from_bed(bed)
    y, model = pd.Series(Y, index=G.samples), LassoCV(**SETTINGS)
    for call in (
        lambda: model.fit(G, y[::-1]),
        lambda: nested_cv(model, Blocks(snps=G[1:]), y[:-1]),
        lambda: nestnet.fit_many(model, G, y[::-1].to_frame()),
        lambda: Blocks(snps=G, covariates=y[::-1].to_frame()),
        lambda: Blocks(first=G[:, :9], second=G[::-1, 9:]),
    ):
        with pytest.raises(ValueError, match=r"Row 0 is sample 'iid\d' in \w+, but 'iid\d+' in"):
            call()
    assert_same_bits(LassoCV(**SETTINGS).fit(G, y), model.fit(G, Y))


def test_a_frame_names_the_samples_also_after_pickling():
    ids = [f"iid{k}" for k in range(len(Y))]
    G = pickle.loads(pickle.dumps(Genotypes.from_array(pd.DataFrame(CALLS, index=ids))[::-1]))
    assert G.samples.tolist() == ids[::-1]
    with pytest.raises(ValueError, match="Row 0 is sample 'iid202' in X, but 'iid0' in y"):
        LassoCV(**SETTINGS).fit(G, pd.Series(Y, index=ids))


def test_a_default_index_names_no_samples(tmp_path):
    to_bed(tmp_path / "a.bed", CALLS.copy(), {"iid": [str(k) for k in range(203)]})
    G, y, model = Genotypes.from_bed(tmp_path / "a.bed"), pd.Series(Y), LassoCV(**SETTINGS)
    expected = model.fit(G[::-1], Y[::-1]).coef_
    assert_array_equal(model.fit(G[::-1], y[::-1].reset_index(drop=True)).coef_, expected)
    with pytest.raises(ValueError, match="Row 0 is sample '0' in X, but '202' in y"):
        model.fit(G, y[::-1])


def test_variants_that_are_renamed_keep_their_alleles(bed):
    renamed = Genotypes.from_array(Genotypes.from_bed(bed)[:, :2], variants=["1:5", "1:9"])
    assert_array_equal(renamed.alleles, [["A", "G"]] * 2)
