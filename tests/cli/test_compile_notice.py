import numba

from statespeech.cli import main, rebuild


def test_compiling_is_announced_once_and_running_compiled_code_is_not(capsys, monkeypatch):
    double = numba.njit(lambda x: 2 * x)
    monkeypatch.setattr(rebuild, "run", lambda **_: double(1) + double(1.0))
    main(["rebuild", "--out", "unused"])
    assert capsys.readouterr().err.count("Compiling") == 1
    main(["rebuild", "--out", "unused"])
    assert capsys.readouterr().err == ""
