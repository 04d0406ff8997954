"""Where the one file begins."""

import signal

from triage.cli import main
from triage.one_file import restore_environment
from triage.run.processes import PR_SET_PDEATHSIG, prctl

restore_environment()
prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # the launcher passes on every signal but this one
main()
