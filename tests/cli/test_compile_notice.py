import numba

from statespeech.cli.compile_notice import announcing_compilation


def test_compiling_is_announced_once_and_running_compiled_code_is_not(capsys):
    double = numba.njit(lambda x: 2 * x)
    with announcing_compilation():
        double(1), double(1.0)
    assert capsys.readouterr().err.count("Compiling") == 1
    with announcing_compilation():
        double(2)
    assert capsys.readouterr().err == ""
