"""The Cython and C API, called through the function pointers that `cimport` uses."""

import ctypes
import re
from bisect import bisect_left
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm
from scipy.sparse import csr_array
from scipy.special import logsumexp

import cmarkov
from cmarkov import capi

OK, BAD_ARGUMENT, WORKSPACE_TOO_SMALL, IMPOSSIBLE = range(4)
SEQUENCE = "int64_t, int64_t, double const *, double const *, double const *"
BATCH = "int64_t, int64_t, int64_t const *, double const *, double const *, double const *"
WORKSPACE = "void *, size_t"

# Compiled modules depend on these and on their order. Never change a line; add one at the end.
SIGNATURES = {
    "hmm_workspace_size": "size_t (int64_t, int64_t)",
    "forward": f"int ({SEQUENCE}, {WORKSPACE}, double *, double *)",
    "backward": f"int ({SEQUENCE}, {WORKSPACE}, double *, double *)",
    "posteriors": f"int ({SEQUENCE}, {WORKSPACE}, double *, double *, double *)",
    "viterbi": f"int ({SEQUENCE}, {WORKSPACE}, double *, int64_t *)",
    "viterbi_pruned": f"int ({SEQUENCE}, double, int64_t, {WORKSPACE}, double *, int64_t *)",
    "stream_workspace_size": "size_t (int64_t)",
    "stream_prepare": f"int (int64_t, double const *, double const *, {WORKSPACE})",
    "stream_step": "int (void *, double const *, double const *, double *, double *, double *)",
    "log_sum_exp": "double (int64_t, double const *)",
    "uniformize_workspace_size": "size_t (int64_t, int64_t)",
    "uniformize": (
        "int (int64_t, int64_t const *, int64_t const *, double const *, double const *, "
        f"int64_t, double const *, {WORKSPACE}, double *, double *)"
    ),
    "batch_workspace_size": "size_t (int64_t, int64_t, int64_t const *)",
    "batch_forward": f"int ({BATCH}, {WORKSPACE}, double *, double *)",
    "batch_posteriors": f"int ({BATCH}, {WORKSPACE}, double *, double *, double *)",
    "batch_viterbi": f"int ({BATCH}, {WORKSPACE}, double *, int64_t *)",
    "stream_update": "int (void *, double const *, double const *, double *, double *)",
}
SCALARS = {
    "int": ctypes.c_int,
    "int64_t": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
    "double": ctypes.c_double,
}
capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def address_of(name):
    return capsule_pointer(capi.__pyx_capi__[name], SIGNATURES[name].encode())


def bind(name):
    """CFUNCTYPE releases the GIL. Arrays are passed as pointers, and None as NULL."""
    kinds = re.split(r" \(|, ", SIGNATURES[name].removesuffix(")"))
    prototype = ctypes.CFUNCTYPE(*(SCALARS.get(kind, ctypes.c_void_p) for kind in kinds))
    return lambda *arguments: prototype(address_of(name))(
        *(a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments)
    )


api = SimpleNamespace(**{name: bind(name) for name in SIGNATURES})


@pytest.fixture
def workspace():
    """Makes misaligned (memory, size) pairs full of NaN, and checks the bytes around them."""
    made = []

    def make(size):
        made.append(np.full(size + 130, 0xFF, np.uint8))
        return made[-1][65:-65], size

    yield make
    assert all((memory[:65] == 0xFF).all() and (memory[-65:] == 0xFF).all() for memory in made)


def example(n, steps, kind="dense"):
    rng = np.random.default_rng([n, steps])
    start, transmat = reference.random_chain(rng, n, kind)
    return n, steps, start, transmat, rng.normal(0, 3, (steps, n))


def test_signatures_are_pinned():
    exported = {name: capsule_name(c).decode() for name, c in capi.__pyx_capi__.items()}
    assert {name: text for name, text in exported.items() if name[0] != "_"} == SIGNATURES


def test_the_c_table_holds_the_same_functions_in_order():
    class Table(ctypes.Structure):
        _fields_ = [("version", ctypes.c_int), *((name, ctypes.c_void_p) for name in SIGNATURES)]

    table = Table.from_address(capsule_pointer(capi._C_API, b"cmarkov.capi._C_API"))
    header = Path(cmarkov.get_include(), "cmarkov.h").read_text()
    assert f"#define CMARKOV_API_VERSION {table.version}\n" in header
    assert re.findall(r"\(\*(\w+)\)\(", header) == list(SIGNATURES)
    assert all(getattr(table, name) == address_of(name) for name in SIGNATURES)


@pytest.mark.parametrize("file", ["capi.pxd", "include/cmarkov.h"])
def test_status_codes_are_pinned(file):
    text = (Path(cmarkov.__file__).parent / file).read_text()
    assert re.findall(r" (?:CMARKOV_)?([A-Z_]+ = \d)", text) == [
        "OK = 0",
        "BAD_ARGUMENT = 1",
        "WORKSPACE_TOO_SMALL = 2",
        "IMPOSSIBLE = 3",
    ]


@pytest.mark.parametrize(
    "shape", [(1, 3), (3, 1), (4, 50), (19, 900), (70, 20), (9, 200, "left-to-right")]
)
def test_recursions_match_the_reference(isa, workspace, shape):
    n, steps, *model = sequence = example(*shape)
    want = reference.forward_backward(*model)
    space = workspace(api.hmm_workspace_size(n, steps))

    def run(function, *outputs):
        log_prob = np.full(1, np.nan)
        assert function(*sequence, *space, log_prob, *outputs) == OK
        return log_prob[0]

    for function, lattice in [(api.forward, want.log_alpha), (api.backward, want.log_beta)]:
        rows = np.full((steps, n), np.nan)
        assert_allclose([run(function, rows), run(function, None)], want.log_prob, rtol=1e-10)
        assert_allclose(rows, lattice, rtol=1e-10, atol=1e-10)
    for wanted in [(0,), (1,), (0, 1)]:
        got = np.full((steps, n), np.nan), np.full((n, n), np.nan)
        outputs = [got[i] if i in wanted else None for i in range(2)]
        assert_allclose(run(api.posteriors, *outputs), want.log_prob, rtol=1e-10)
        for i in wanted:
            assert_allclose(got[i], (want.posteriors, want.pairs.sum(0))[i], 1e-9, 1e-100)

    states = np.full(steps, -1, np.int64)
    best, path = reference.viterbi(*model)
    assert_allclose(run(api.viterbi, states), best, rtol=1e-12)
    assert_array_equal(states, path)


@pytest.mark.parametrize(("beam", "top_k"), [(0.5, 0), (np.inf, 2), (2.0, 3)])
def test_pruning_matches_the_reference(isa, workspace, beam, top_k):
    n, steps, *model = sequence = example(19, 80)
    log_prob, states = np.empty(1), np.empty(steps, np.int64)
    space = workspace(api.hmm_workspace_size(n, steps))
    assert api.viterbi_pruned(*sequence, beam, top_k, *space, log_prob, states) == OK
    best, path = reference.viterbi(*model, beam=beam, top_k=top_k or None)
    assert best < reference.viterbi(*model)[0]
    assert_allclose(log_prob, best, rtol=1e-12)
    assert_array_equal(states, path)


def test_a_workspace_serves_every_shorter_sequence(isa):
    lengths = np.unique(np.geomspace(1, 1e9, 400).astype(np.int64)).tolist()
    for n in (1, 4, 33, 500):
        # Each size includes a sixteenth to spare.
        sizes = np.array([api.hmm_workspace_size(n, steps) for steps in lengths])
        assert (sizes >= np.maximum.accumulate(sizes) * 16 / 17).all()


@pytest.mark.parametrize("n", [2, 13])
def test_the_least_workspace_accepted_is_enough(isa, workspace, n):
    _, steps, *model = sequence = example(n, 21)
    log_prob, states = np.zeros(1), np.full(steps, -1, np.int64)
    sizes = range(api.hmm_workspace_size(n, steps) + 1)

    def accepts(size):
        log_prob[0], states[:] = 0, -1
        status = api.viterbi(*sequence, *workspace(size), log_prob, states)
        if status == OK:
            assert_array_equal(states, reference.viterbi(*model)[1])
        else:
            assert (status, log_prob[0], states.max()) == (WORKSPACE_TOO_SMALL, 0, -1)
        return status == OK

    assert not any(accepts(size) for size in (0, 1, 63, 64, 500, 2000))
    assert bisect_left(sizes, True, key=accepts) < len(sizes)


def test_an_empty_sequence_has_probability_one(workspace):
    log_prob, counts = np.empty(1), np.full((3, 3), np.nan)
    arguments = (*example(3, 0)[:4], None, *workspace(api.hmm_workspace_size(3, 0)), log_prob)
    for function, outputs in [(api.viterbi, [None]), (api.posteriors, [None, counts])]:
        log_prob[0] = np.nan
        assert function(*arguments, *outputs) == OK
        assert log_prob[0] == 0
    assert not counts.any()


@pytest.mark.parametrize("name", ["forward", "backward", "posteriors", "viterbi"])
def test_faults_get_their_status(workspace, name):
    log_prob = np.empty(1)
    good = [*example(3, 4), *workspace(api.hmm_workspace_size(3, 4)), log_prob, np.empty((4, 3))]

    def status(position, value):
        arguments = [*good[:position], value, *good[position + 1 :]]
        return getattr(api, name)(*arguments, *[None] * (name == "posteriors"))

    for position, value in [
        *[(0, n) for n in (0, -1, 2**31, 2**63 - 1)],
        *[(1, steps) for steps in (-1, 2**63 - 1)],
        *[(position, None) for position in (2, 3, 4, 7)],
        (2, -np.ones(3)),
        (3, np.full((3, 3), np.nan)),
        (4, np.full((4, 3), np.nan)),
        (4, np.full((4, 3), np.inf)),
    ]:
        assert status(position, value) == BAD_ARGUMENT, (position, value)
    assert status(5, None) == status(6, 100) == WORKSPACE_TOO_SMALL
    assert status(4, np.full((4, 3), -np.inf)) == IMPOSSIBLE
    assert log_prob[0] == -np.inf


@pytest.mark.parametrize("shape", [(2, 90), (5, 90, "left-to-right"), (19, 90)])
def test_a_batch_matches_the_reference_on_each_sequence(isa, workspace, shape):
    n, steps, start, transmat, logs = example(*shape)
    offsets = np.array([2, 9, 9, 10, 30, 34, 60, 88])  # rows outside them are left alone
    batch = n, 7, offsets, start, transmat, logs
    space = workspace(api.batch_workspace_size(*batch[:3]))
    totals, counts, states = np.full((4, 7), np.nan), np.empty((n, n)), np.full(steps, -1)
    log_alpha, posteriors = np.full((2, steps, n), np.nan)
    assert api.batch_forward(*batch, *space, totals[0], None) == OK
    assert api.batch_forward(*batch, *space, totals[1], log_alpha) == OK
    assert api.batch_posteriors(*batch, *space, totals[2], posteriors, counts) == OK
    assert api.batch_viterbi(*batch, *space, totals[3], states) == OK
    assert not totals[:, 1].any()
    for s in (0, 2, 3, 4, 5, 6):
        rows = slice(*offsets[s : s + 2])
        want = reference.forward_backward(start, transmat, logs[rows])
        best, path = reference.viterbi(start, transmat, logs[rows])
        assert_allclose(totals[:, s], [want.log_prob] * 3 + [best], rtol=1e-10)
        assert_allclose(log_alpha[rows], want.log_alpha, rtol=1e-10, atol=1e-10)
        assert_allclose(posteriors[rows], want.posteriors, 1e-9, 1e-100)
        assert_array_equal(states[rows], path)
        counts -= want.pairs.sum(0)
    assert_allclose(counts, 0, atol=1e-10)
    outside = [0, 1, 88, 89]
    assert np.isnan([log_alpha[outside], posteriors[outside]]).all()
    assert (states[outside] == -1).all()


def test_faults_in_a_batch(workspace):
    n, _, start, transmat, logs = example(3, 8)
    offsets, totals, rows = np.array([0, 3, 8]), np.empty(2), np.empty((8, 3))
    space = workspace(api.batch_workspace_size(n, 2, offsets))

    def smooth(count, offsets, size=space[1]):
        arguments = n, count, offsets, start, transmat, logs, space[0], size
        return api.batch_posteriors(*arguments, totals, rows, None)

    disordered = [(2, np.array(each)) for each in ([-1, 3, 8], [0, 9, 8], [0, 0, 2**62])]
    for count, bad in [(-1, offsets), (2**62, offsets), (2, None), *disordered]:
        assert smooth(count, bad) == BAD_ARGUMENT
        assert api.batch_workspace_size(n, count, bad) == 0
    assert smooth(0, offsets) == OK
    assert smooth(2, offsets, 100) == WORKSPACE_TOO_SMALL
    logs[1] = -np.inf
    assert smooth(2, offsets) == IMPOSSIBLE
    want = reference.forward_backward(start, transmat, logs[3:])
    assert_allclose(totals, [-np.inf, want.log_prob])
    assert_allclose(rows[3:], want.posteriors)


def test_absurd_sizes_have_no_workspace():
    for n in (0, -1, 2**31, 2**63 - 1):
        assert api.hmm_workspace_size(n, 1) == api.stream_workspace_size(n) == 0
        assert api.uniformize_workspace_size(n, 1) == 0
    assert api.hmm_workspace_size(2, 2**63 - 1) == api.uniformize_workspace_size(2, 2**63 - 1) == 0


@pytest.mark.parametrize("n", [3, 11])
def test_a_stream_filters_with_its_own_copy_of_the_model(isa, workspace, n):
    *_, start, transmat, emissions = example(n, 30)
    log_alpha = reference.forward_backward(start, transmat, emissions).log_alpha
    memory, size = workspace(api.stream_workspace_size(n))
    assert api.stream_prepare(n, start, transmat, memory, size) == OK
    start[:], transmat[:] = np.nan, np.nan
    capi.use_isa("scalar")
    step, logs, filtered, total = np.empty(1), np.empty(n), np.empty(n), 0
    for t, row in enumerate(emissions):
        previous = logs if t else None
        for value, status in [(-np.inf, IMPOSSIBLE), (np.nan, BAD_ARGUMENT)]:
            assert api.stream_step(memory, np.full(n, value), previous, step, logs, None) == status
        assert api.stream_step(memory, row, previous, step, logs, filtered) == OK
        total += step[0]
        assert_allclose(logs + total, log_alpha[t], rtol=1e-10, atol=1e-10)
        assert_allclose(filtered, np.exp(logs), rtol=1e-10)

    assert api.stream_prepare(n, start, transmat, memory, size) == BAD_ARGUMENT
    assert api.stream_prepare(n, start, transmat, *workspace(1)) == WORKSPACE_TOO_SMALL
    assert api.stream_step(memory, emissions[0], None, step, logs, None) == BAD_ARGUMENT


@pytest.mark.parametrize("kind", reference.CHAIN_KINDS)
@pytest.mark.parametrize("n", [1, 2, 4, 7, 13, 21])
def test_a_belief_loses_no_state(isa, workspace, n, kind):
    *_, start, transmat, emissions = example(n, 40, kind)
    rng = np.random.default_rng(n)
    emissions = emissions * rng.choice([1, 1, 100, 300], (40, 1)) + rng.choice([0, 99], (40, 1))
    log_alpha = reference.forward_backward(start, transmat, emissions).log_alpha
    running = logsumexp(log_alpha, axis=1)
    memory, size = workspace(api.stream_workspace_size(n))
    assert api.stream_prepare(n, start, transmat, memory, size) == OK
    transmat[:] = np.nan  # the first underflow reads the stream's copy again
    steps, (beliefs, logs) = np.empty((2, 40)), np.empty((2, 40, n))
    for t, row in enumerate(emissions):
        belief, earlier = (beliefs[t - 1], logs[t - 1]) if t else (None, None)
        assert api.stream_update(memory, row, belief, steps[0, t:], beliefs[t]) == OK
        assert api.stream_step(memory, row, earlier, steps[1, t:], logs[t], None) == OK
    assert_allclose(steps.cumsum(axis=1), [running] * 2, 1e-12, 1e-10)
    assert (beliefs[beliefs < 0] < -700).all()
    with np.errstate(divide="ignore"):
        np.log(beliefs, out=beliefs, where=beliefs >= 0)
    assert_allclose([beliefs, logs], [log_alpha - running[:, None]] * 2, 1e-11, 1e-9)
    for value in (np.nan, 2, -1):
        assert api.stream_update(memory, row, np.full(n, value, float), steps, logs) == BAD_ARGUMENT


def test_log_sum_exp(isa):
    values = np.random.default_rng(0).normal(-2000, 5, 100)
    for n in (1, 7, 8, 100):
        assert_allclose(api.log_sum_exp(n, values), logsumexp(values[:n]), rtol=1e-15)
    assert api.log_sum_exp(0, None) == api.log_sum_exp(2, np.full(2, -np.inf)) == -np.inf
    assert np.isnan(api.log_sum_exp(-1, values))
    assert np.isnan(api.log_sum_exp(2, np.array([0, np.nan])))


@pytest.mark.parametrize("sparse", [False, True])
def test_uniformization_matches_the_matrix_exponential(isa, workspace, sparse):
    n, rng = 13, np.random.default_rng(0)
    rates = rng.random((n, n)) * (rng.random((n, n)) < 0.3) * (1 - np.eye(n))
    generator, start = rates - np.diag(rates.sum(1)), rng.dirichlet(np.ones(n))
    csr = csr_array(generator)
    matrix = (None, None, generator)
    if sparse:
        matrix = (csr.indptr.astype(np.int64), csr.indices.astype(np.int64), csr.data)
    times, (distributions, occupancies) = np.array([0, 0.3, 9]), np.empty((2, 3, n))
    memory, size = workspace(api.uniformize_workspace_size(n, matrix[2].size))

    def solve(times, size):
        return api.uniformize(n, *matrix, start, 3, times, memory, size, distributions, occupancies)

    assert solve(times, size) == OK
    # The upper right block of this exponential is the integral of exp(Q t).
    block = np.block([[generator, np.eye(n)], [np.zeros((n, 2 * n))]])
    want = [start @ expm(block * t)[:n] for t in times]
    assert_allclose(np.hstack([distributions, occupancies]), want, rtol=1e-10, atol=1e-14)
    assert solve(times, size - 1) == WORKSPACE_TOO_SMALL
    assert solve(times[::-1].copy(), size) == solve(None, size) == BAD_ARGUMENT


def test_show_config_names_the_instruction_set_in_use(isa, capsys):
    cmarkov.show_config()
    assert f"instruction set: {isa} " in capsys.readouterr().out
