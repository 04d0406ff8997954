"""The --junitxml file of a pytest run that is killed before it can write its own."""

import re
from collections.abc import Iterable
from xml.etree import ElementTree

from triage.run.pytest_messages import Result

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def junit_xml(results: Iterable[Result], suite_name: str, prefix: str | None) -> str:
    by_test: dict[str, list[Result]] = {}
    for result in results:
        by_test.setdefault(result.test, []).append(result)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=suite_name, tests=str(len(by_test)))
    for test, phases in by_test.items():
        *scopes, name = _address(test)
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=".".join(filter(None, [prefix, *scopes])),
            name=name,
            time=f"{sum(phase.seconds for phase in phases):.3f}",
        )
        for phase in phases:
            if phase.problem:
                message = phase.text.strip().partition("\n")[0]
                ElementTree.SubElement(case, phase.problem, message=message).text = phase.text
    for tag, total in {"failure": "failures", "error": "errors", "skipped": "skipped"}.items():
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    suite.set("time", f"{sum(float(case.attrib['time']) for case in suite):.3f}")
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return '<?xml version="1.0" encoding="utf-8"?>' + text


def _address(test: str) -> list[str]:
    """Splits the test's name as pytest does: `a/b.py::C::f[1]` -> `a.b`, `C`, `f[1]`."""
    path, bracket, parameters = test.partition("[")
    file, *names = path.split("::")
    *scopes, name = file.removesuffix(".py").replace("/", "."), *names
    return [*scopes, name + bracket + parameters]
