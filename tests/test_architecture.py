import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

import triage
from samples.hang import SAMPLES
from scripts.write_rules_page import page
from tests.support import ROOT
from triage.rules import all_rules

LAYERS = [
    {"__main__", "__init__"},
    {"cli"},
    {"run", "cluster"},
    {"audit"},
    {"pipeline"},
    {"report", "rules"},
    {"explain", "saved"},
    {"analysis"},
    {"hints"},
    {"capture"},
    {"parse"},
    {"catalogue"},
    {"names", "sourcefile", "cache"},
    {"masking", "bindings"},
    {"model", "errors", "version", "one_file"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_run_one_way():
    for path in (ROOT / "triage").rglob("*.py"):
        layer = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for name in imports(path):
            top, other, *_ = [*name.split("."), ""]
            if top == "triage" and other != layer:
                assert DEPTH[other] > DEPTH[layer], f"{path} imports {name}"
            if top in ("subprocess", "ctypes"):
                assert layer in ("capture", "run", "cluster", "audit"), (
                    f"{path} could touch other processes"
                )


def test_the_analysis_has_no_import_circle():
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "triage/analysis").rglob("*.py")
    }

    def module(name):
        return name if name in files else name.rpartition(".")[0]

    needs = {name: set(map(module, imports(path))) & files.keys() for name, path in files.items()}
    order = list(TopologicalSorter(needs).static_order())  # raises CycleError
    assert order[-1] == "triage.analysis"


def test_one_file_grades():
    folders = ("analysis", "hints", "explain", "rules")
    paths = (path for folder in folders for path in (ROOT / "triage" / folder).rglob("*.py"))
    graders = [path.name for path in paths if re.search(r'"(?:proven|likely)"', path.read_text())]
    assert graders == ["grading.py"]


def test_every_rule_has_its_place_in_the_order():
    files = {path.stem for path in (ROOT / "triage/rules").glob("[a-z]*.py")}
    assert {rule.name.replace("-", "_") for rule in all_rules()} == files


def test_the_public_names_exist():
    assert all(getattr(triage, name) for name in triage.__all__)
    assert {"analyze", "Diagnosis", "Finding", "TriageError"} <= set(triage.__all__)


def test_the_pytest_plugin_imports_nothing_heavy():
    script = "import sys, triage.run.pytest_plugin; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"lark", "typer", "msgspec", "jinja2", "triage.model"}


@pytest.mark.parametrize("rule", all_rules(), ids=lambda rule: rule.name)
def test_each_rule_has_a_page_and_a_sample(rule):
    assert rule.title.endswith(".")
    assert rule.doc.count("\n\n") >= 2, "what it is, why it hangs, and the fix"
    assert all(example.strip() for example in rule.examples.values())
    assert rule.name in SAMPLES


def test_the_rules_page_is_current():
    assert (ROOT / "docs/rules.md").read_text() == page(), "run python -m scripts.write_rules_page"


def test_no_group_is_repeated_possessively():
    """Before 3.11.5, as in Debian 12, `re` matches `(...)++` wrongly. `(?>(...)+)` is the same."""
    files = [*(ROOT / "triage").rglob("*.py"), *(ROOT / "grammars").iterdir()]
    assert [f.name for f in files if re.search(r"(?<!\\)\)[*+?]\+", f.read_text())] == []
