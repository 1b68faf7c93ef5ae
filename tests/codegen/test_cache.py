import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core import event

import statespeech as ss

GAIN = 2.0
T = np.arange(5) * 0.1


def test_new_parameters_weights_and_constants_compile_nothing():
    def run(k, c, power, seed):
        rng = np.random.default_rng(seed)
        net = ss.MLP([rng.normal(size=(2, 3 + seed)), rng.normal(size=(3 + seed, 1))], [np.zeros(3 + seed), [0]])
        g = lambda x, t, p: np.array([p.c * x[1], -p.k * np.abs(x[0]) ** p.power * (0.5 + seed)])  # noqa: E731
        model = ss.Model(g, net, [0, 0.3 + seed], 0.1, ss.Gaussian([1, 0], std=0.1), {"k": k, "c": c, "power": power})
        ss.filter(model, T, ss.simulate(model, T, step=0.05, seed=seed).y, ss.EKF(), step=0.05)

    run(2.5, 0.3, 1.5, 0)
    with event.install_recorder("numba:compile") as compiles:
        run(1, 1, 2, 1)
        run(0.0, -1.0, 1.0, 2)
    assert not compiles.buffer


def test_an_edited_global_closure_or_array_is_seen_by_a_new_model(monkeypatch):
    offset, table = 1.0, np.array([10.0])

    def h(x, t):
        return GAIN * x + offset + table

    def value():
        return ss.simulate(ss.Model(0, h, 0, ss.PerSample(0), [1.0]), [0.0]).y[0, 0]

    assert value() == 13
    monkeypatch.setitem(h.__globals__, "GAIN", 3.0)
    offset, table[0] = 5.0, 20
    assert value() == 28
    h.__code__ = (lambda x, t: GAIN * x - offset - table).__code__
    assert value() == -22


def compiles_in_a_new_process(program, **environment):
    script = "from numba.core import event\nwith event.install_recorder('numba:compile') as compiles:\n"
    script += f"    import statespeech as ss; {program}\nprint(len(compiles.buffer))"
    root = Path(ss.__file__).parents[1]
    return int(subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment, cwd=root))


def test_importing_compiles_nothing():
    assert compiles_in_a_new_process("pass") == 0


def test_a_second_process_compiles_nothing_unless_it_has_nowhere_to_write(tmp_path):
    program = "assert ss.simulate(ss.Model(lambda x: -x**3, lambda x: 3 * x, 0, 0, [1]), [0, 1], step=1).y[0, 0] == 3"
    assert compiles_in_a_new_process(program, STATESPEECH_CACHE=str(tmp_path / "cache")) > 0
    assert compiles_in_a_new_process(program, STATESPEECH_CACHE=str(tmp_path / "cache")) == 0
    (tmp_path / "file").touch()
    assert compiles_in_a_new_process(program, STATESPEECH_CACHE=str(tmp_path / "file" / "cache")) > 0


PROGRAM = "assert ss.simulate(ss.Model(lambda x: -x**5, lambda x: 7 * x, 0, 0, [1]), [0, 1], step=1).y[0, 0] == 7"


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-900] + bytes(300) + content[-600:],
        lambda content: content[: content.rfind(b"(") + 1],
    ],
    ids=["empty", "holed", "unclosed"],
)
def test_a_damaged_cache_costs_one_compilation(damage, tmp_path):
    compiles_in_a_new_process(PROGRAM, STATESPEECH_CACHE=str(tmp_path))
    for file in [file for file in tmp_path.rglob("*") if file.is_file()]:
        file.write_bytes(damage(file.read_bytes()))
    assert compiles_in_a_new_process(PROGRAM, STATESPEECH_CACHE=str(tmp_path)) > 0
    assert compiles_in_a_new_process(PROGRAM, STATESPEECH_CACHE=str(tmp_path)) == 0


def test_a_cache_that_refuses_new_files_costs_only_compilations(tmp_path):
    compiles_in_a_new_process(PROGRAM, STATESPEECH_CACHE=str(tmp_path))
    for file in list(tmp_path.rglob("*.nbc")):
        file.unlink()
        file.mkdir()
    assert compiles_in_a_new_process(PROGRAM, STATESPEECH_CACHE=str(tmp_path)) > 0


def test_different_processors_keep_their_own_code_in_one_cache(tmp_path):
    program = "import numpy as np; ss.kernels.random.standard_normals(np.random.default_rng(), 1, 1)"
    for expects_compiles in True, False:
        for processor in {}, {"NUMBA_CPU_NAME": "generic"}:
            compiles = compiles_in_a_new_process(program, NUMBA_CACHE_DIR=str(tmp_path), **processor)
            assert (compiles > 0) == expects_compiles
