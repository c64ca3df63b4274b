"""Files that every later release must open, and a seeded fuzz of the loader over them."""

import contextlib
import json
import os
import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
from model_uses import uses_of

import cmarkov
from cmarkov.io.registry import MODELS

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("*.cmarkov"))
ROUNDS = int(os.environ.get("CMARKOV_FUZZ_ROUNDS", 150))
ODD_VALUES = [
    *(None, True, -1, 0, 1, 3, 2**31, 10**12, 10**30, -0.5, 1e308, "", "x", [], [[]], [0, 0]),
    *({"dict": {}}, {"tuple": []}, {"float": "7ff8000000000000"}, {"range": [0, 10**12, 1]}),
]

each_fixture = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def slots(node):
    """Every (container, key) below a JSON value."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


def mutate(members, rng):
    """Change the manifest or an array. The zip is rebuilt, so its checksums do not notice."""
    arrays = [name for name, raw in members.items() if name != "cmarkov.json" and raw]
    if arrays and rng.random() < 0.4:
        name = rng.choice(arrays)
        raw = bytearray(members[name])
        for _ in range(rng.randint(1, 3)):
            raw[rng.randrange(len(raw))] = rng.choice([0, 0x7F, 0x80, 0xFF, rng.randrange(256)])
        return {**members, name: bytes(raw)}
    manifest = json.loads(members["cmarkov.json"])
    container, key = rng.choice(list(slots(manifest["root"])))
    if rng.random() < 0.2:
        del container[key]
    else:
        container[key] = rng.choice(ODD_VALUES)
    return {**members, "cmarkov.json": json.dumps(manifest)}


def test_every_registered_model_has_a_fixture():
    def names(path):
        manifest = json.loads(members_of(path)["cmarkov.json"])
        return {node[key][0] for node, key in slots(manifest) if key == "model" and len(node) == 1}

    assert set().union(*map(names, FIXTURES)) == set(MODELS)


@each_fixture
def test_saving_and_pickling_change_no_bit(fixture, tmp_path):
    model = cmarkov.load(fixture)
    cmarkov.save(model, tmp_path / "first")
    for copy in (cmarkov.load(tmp_path / "first"), pickle.loads(pickle.dumps(model))):
        cmarkov.save(copy, tmp_path / "second")
        assert members_of(tmp_path / "second") == members_of(tmp_path / "first")


@each_fixture
@pytest.mark.fuzz
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_works_or_raises_value_error(fixture, tmp_path):
    members, rng, path = members_of(fixture), random.Random(fixture.name), tmp_path / "damaged"
    intact = cmarkov.load(fixture)
    uses, refused = uses_of(intact), 0
    for use in uses:
        use(intact)
    for _ in range(ROUNDS):
        with zipfile.ZipFile(path, "w") as archive:
            for name, raw in mutate(members, rng).items():
                archive.writestr(name, raw)
        try:
            model = cmarkov.load(path)
        except ValueError as error:
            assert str(path) in str(error)
            refused += 1
            continue
        for use in uses:
            with contextlib.suppress(ValueError):
                result = use(model)
                assert not (isinstance(result, float) and np.isnan(result))
    assert refused > ROUNDS // 10
