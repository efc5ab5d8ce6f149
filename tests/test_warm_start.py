"""Commands in tests are forked. If that stopped, every test would still pass, in three times the time."""

import subprocess

import psutil
import pytest
from support import KEEPWELL, environment, quick_keepwell


def test_a_command_is_forked_under_the_variables_that_tests_have():
    if quick_keepwell() == KEEPWELL:
        pytest.skip("commands start cold here")
    command, variables = [*quick_keepwell(), "serve"], environment(store="none")
    with subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        process.stdin.flush()
        assert process.stdout.readline()
        assert psutil.Process(process.pid).cmdline() == command
