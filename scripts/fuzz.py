"""Fuzzes one reader with atheris (pip install atheris), through to the rendered report.

python -m scripts.fuzz TARGET CORPUS_FOLDER -max_total_time=600     # a key of SEEDS, or core
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["triage"]):
    from samples.hang import DUMPS
    from tests.cores import DamagedCore
    from tests.dumps.test_formats import SMALL
    from tests.dumps.test_other_formats import IPS, PASTES
    from tests.support import DATA
    from triage import TriageError, analyze
    from triage.report import render
    from triage.saved.json import load_saved

    analyze(SMALL["pstack"])  # the readers and rules load on first use

SEEDS = {
    "gdb": ["lock-order.gdb*", "signal-reentry.gdb*", "crash*", "pstack"],
    "gdb-mi": ["*.gdb-mi*", "MI console"],
    "lldb": ["*.lldb*"],
    "elfutils": ["*.eu-stack*", "coredumpctl"],
    "apple": ["crash report", "sample"],
    "py-spy": ["*.py-spy*"],
    "traceback": ["*.pystack*", "py-bt", "pytest-timeout"],
    "others": [*PASTES, "ips"],
    "saved": [],
}


def try_input(data):
    text = data.decode(errors="ignore")
    with contextlib.suppress(TriageError):
        diagnosis = load_saved(text, "input") if target == "saved" else analyze(text)
        for form in ("text", "markdown", "json"):
            render(diagnosis, form)


def text_seeds():
    seeds = [path.read_text() for glob in SEEDS[target] for path in DUMPS.glob(glob)]
    small = SMALL | PASTES | {"ips": IPS}
    seeds += [small[name] for name in SEEDS[target] if name in small]
    return [seed[:6000].encode() for seed in seeds] or [(DATA / "saved/02c0568.json").read_bytes()]


if __name__ == "__main__":
    target, corpus = sys.argv[1], Path(sys.argv[2])
    corpus.mkdir(parents=True, exist_ok=True)
    core = DamagedCore(Path(tempfile.mkdtemp())) if target == "core" else None
    for count, seed in enumerate([core.sound] if core else text_seeds()):
        (corpus / f"seed-{count}").write_bytes(seed)
    atheris.Setup([sys.argv[0], *sys.argv[2:], "-timeout=20"], core.verdict if core else try_input)
    atheris.Fuzz()
