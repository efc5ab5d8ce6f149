"""Set Keepwell up in .venv, then run its tests on every core, without the long sweeps. Arguments go to pytest."""

import os
import sys

from environment import run_in_environment

# One more than there are cores, because many tests wait for a process or for the disk.
WORKERS = min((os.cpu_count() or 1) + 1, 8)
OPTIONS = [f"--numprocesses={WORKERS}", "--dist=worksteal", "-m", "not sweep"]

sys.exit(run_in_environment("[test]", "-m", "pytest", *OPTIONS, *sys.argv[1:]))
