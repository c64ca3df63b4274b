import datetime as dt
import enum
import json
import pickle
import struct
import uuid
import zipfile
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import cmarkov
from cmarkov._archive import read_model, write_model


class Box:
    def __init__(self, content):
        self.content = content

    def _to_state(self):
        return {"content": self.content}

    @classmethod
    def _from_state(cls, state):
        return cls(state["content"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.cmarkov"


def read(path):
    return read_model(path, {"Box": Box}.get).content


def round_trip(value, path, **options):
    write_model(path, Box(value), **options)
    return read(path)


def forge(path, content, arrays=(), version=1, method=zipfile.ZIP_STORED):
    root = {"model": ["Box", {"dict": {"content": content}}]}
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("cmarkov.json", json.dumps({"version": version, "root": root}))
        for index, raw in enumerate(arrays):
            archive.writestr(f"arrays/{index}", raw)


VALUES = [
    *(None, True, 10**40, -0.0, 5e-324, 0.1, float("-inf"), 1 - 2j, b"\0\xff", range(1, 7)),
    *("", "中\0𠮷", "\ud83d\ude00", (1, ("a", None)), [[], ()], frozenset({1}), {2}),
    *({"dict": {"tuple": 1}}, {(1, 2): 3.0, None: []}, Decimal("1.10"), Fraction(1, 3)),
    *(dt.date(2024, 2, 29), dt.datetime(2024, 1, 1, 3, tzinfo=dt.UTC), dt.time(1, 2)),
    *(dt.timedelta(-1, 5, 7), uuid.UUID(int=7), pd.Interval(0.5, 2.0, "left")),
    *(np.float32(0.1), np.float64(0.1), np.int8(-3), np.True_, np.str_("é"), np.str_("")),
    np.datetime64("2024-01-01T00:00:00.000000001"),
]


@pytest.mark.parametrize("value", VALUES, ids=ascii)
def test_values_keep_their_type_and_value(value, path):
    loaded = round_trip(value, path)
    assert (type(loaded), repr(loaded), loaded) == (type(value), repr(value), value)


def test_nan_keeps_its_payload(path):
    bits = bytes.fromhex("fff8000000000abc")
    assert struct.pack(">d", round_trip(struct.unpack(">d", bits)[0], path)) == bits


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize(
    "array",
    [
        np.array([np.nan, -0.0, np.inf, 5e-324]),
        np.arange(200_000).reshape(400, 500).T,
        np.arange(9)[::2],
        np.zeros((0, 3), np.float32),
        np.array(2.5),
        np.array(["a", "中文"]),
        np.array([True, False]),
        np.array(["2020-01-01"], "M8[D]"),
    ],
)
def test_arrays_are_bit_exact_and_writable(array, compress, path):
    loaded = round_trip(array, path, compress=compress)
    assert (loaded.dtype, loaded.shape) == (array.dtype, array.shape)
    assert loaded.tobytes() == array.tobytes()
    assert loaded.flags.writeable and loaded.flags.aligned and loaded.flags.c_contiguous


def test_other_arrays(path):
    assert round_trip(np.array([1, 258], ">i4"), path).tolist() == [1, 258]
    labels = np.fromiter([(1, 2), (3, 4)], object)
    assert round_trip(labels, path).tolist() == [(1, 2), (3, 4)]
    assert round_trip(np.ma.array([1, 2], mask=[0, 1]), path).tolist() == [1, None]


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.coo_array])
def test_sparse(kind, path):
    dense = np.array([[0, 0.1, 0], [3, 0, 0]])
    loaded = round_trip(kind(dense), path)
    assert type(loaded) is (sp.csr_array if kind is sp.coo_array else kind)
    assert np.array_equal(loaded.toarray(), dense)


@pytest.mark.parametrize("wrap", [np.random.RandomState, np.random.Generator])
@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
def test_random_generators_resume(wrap, bits, path):
    random = wrap(getattr(np.random, bits)(1))
    random.standard_normal(3)
    assert np.array_equal(round_trip(random, path).standard_normal(5), random.standard_normal(5))


def test_nested_models(path):
    assert round_trip({"a": [Box(3)]}, path)["a"][0].content == 3


def test_a_class_may_take_views_of_its_integers(path):
    class Light(Box):
        _takes_views = True

    rows = np.arange(-3, 3, dtype=np.int16).reshape(2, 3)
    write_model(path, Light([Box(rows), rows, np.zeros(0, np.uint64), rows / 2, rows[:0]]))
    inner, *arrays = read_model(path, {"Box": Box, "Light": Light}.get).content
    assert type(inner.content) is np.ndarray
    assert list(map(type, arrays)) == [memoryview, memoryview, np.ndarray, np.ndarray]
    assert [array.tolist() for array in arrays] == [rows.tolist(), [], (rows / 2).tolist(), []]


def test_unsupported_values_leave_the_old_file(path):
    write_model(path, Box(1))
    loop = []
    loop.append(loop)
    for value in (object(), enum.Enum("Colour", "red").red, np.zeros(1, "i4,i4"), loop):
        with pytest.raises(ValueError, match="cannot save"):
            write_model(path, Box(value))
    assert read(path) == 1


def test_a_model_that_compresses_like_a_bomb_still_loads(path):
    assert round_trip(np.zeros(2_200_000), path, compress=True).size == 2_200_000


def test_every_truncation_is_refused(path):
    write_model(path, Box(np.arange(4)))
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"truncated|not a cmarkov"):
            read(path)


@pytest.mark.parametrize("compress", [False, True])
def test_no_changed_byte_changes_the_model(compress, path):
    write_model(path, Box(np.arange(4)), compress=compress)
    whole = path.read_bytes()
    for place in range(len(whole)):
        for flip in (1, 255):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ flip]) + whole[place + 1 :])
            try:
                assert read(path).tolist() == [0, 1, 2, 3]
            except ValueError as error:
                assert str(path) in str(error)


@pytest.mark.parametrize(
    ("content", "arrays", "message"),
    [
        ({"array": ["<f8", [10**6, 10**6], 0]}, [bytes(8)], "oversized"),
        ({"array": ["<f8", [10**12, 0], 0]}, [b""], "oversized"),
        ({"array": ["|O", [1], 0]}, [bytes(8)], "not an array type"),
        ({"array": ["|b1", [1], 0]}, [b"\2"], "outside its type"),
        ({"array": ["<U1", [1], 0]}, [b"\xff" * 4], "outside its type"),
        ([{"array": ["|u1", [1], 0]}] * 2, [b"a"], "used twice"),
        ({"model": ["os.system", "true"]}, [], "unexpected type"),
        ({"range": [0, 10**12, 1]}, [], "oversized"),
        ({"pickle": "x"}, [], "unknown kind"),
        (
            {"generator": {"dict": {"bit_generator": "MT19937", "state": {"dict": {"pos": 999}}}}},
            [],
            "random generator",
        ),
    ],
)
def test_forged_files(content, arrays, message, path):
    forge(path, content, arrays)
    with pytest.raises(ValueError, match=message):
        read(path)


@pytest.mark.parametrize(("part", "values"), [("indices", [0, 2]), ("indptr", [0, 9, 0])])
def test_sparse_indices_are_checked(part, values, path, monkeypatch):
    monkeypatch.setattr("cmarkov._archive.encode.well_formed", lambda matrix, name: matrix)
    matrix = sp.csr_array(np.eye(2))
    getattr(matrix, part)[:] = values
    with pytest.raises(ValueError, match="cannot load"):
        round_trip(matrix, path)


def test_zip_bomb(path):
    forge(path, {"array": ["|u1", [17 << 20], 0]}, [bytes(17 << 20)], method=zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="oversized"):
        read(path)


def test_newer_version(path):
    forge(path, 1, version=2)
    with pytest.raises(ValueError, match=r"newer format version 2.*upgrade"):
        read(path)


def test_public_functions_know_registered_classes_only(path):
    with pytest.raises(ValueError, match="own classes only"):
        cmarkov.save(Box(1), path)
    write_model(path, Box(1))
    with pytest.raises(ValueError, match="unexpected type 'Box'"):
        cmarkov.load(path)
    path.write_bytes(pickle.dumps([1]))
    with pytest.raises(ValueError, match="not a cmarkov model file"):
        cmarkov.load(path)
