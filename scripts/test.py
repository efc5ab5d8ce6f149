"""Set Keepwell up in .venv, then run its tests on every core, without the long sweeps. Arguments go to pytest."""

import sys

from environment import run_in_environment

OPTIONS = ["--numprocesses=auto", "--maxprocesses=8", "--dist=worksteal", "-m", "not sweep"]

sys.exit(run_in_environment("[test]", "-m", "pytest", *OPTIONS, *sys.argv[1:]))
