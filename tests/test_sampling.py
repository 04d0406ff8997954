"""The stacks of running threads, which are sampled without a stop."""

import pytest

from samples.hang import running
from triage.capture.linux import sampling
from triage.capture.linux.machine import this_machine


@pytest.mark.parametrize(
    ("work", "is_sampled"), [("while :; do :; done", True), ("exec sleep 600", False)]
)
def test_only_a_runnable_thread_is_waited_for_longer(monkeypatch, work, is_sampled):
    monkeypatch.setattr(sampling, "_PATIENCE", 0)
    monkeypatch.setattr(sampling, "_PATIENCE_IF_RUNNABLE", float("inf"))
    with running(["sh", "-c", f"echo ready; {work}"]) as process:
        samples = sampling.stack_samples([process.pid], this_machine())
    assert (process.pid in samples) == is_sampled
