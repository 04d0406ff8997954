"""How the GIL is released, which depends on the tool that binds the code to Python."""

from typing import NamedTuple

from triage.analysis.actors import Actor
from triage.catalogue import Role
from triage.explain import parts
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.places import language_of
from triage.explain.rule import Claim


class Release(NamedTuple):
    how: str
    example: str


_MACROS = Release(
    "Py_BEGIN_ALLOW_THREADS",
    """
    Py_BEGIN_ALLOW_THREADS
    ${call:wait_for_worker}(...);
    Py_END_ALLOW_THREADS
    """,
)
_BY_TOOL: dict[Role, Release] = {
    "cython": Release(
        "`with nogil:`",
        """
        with nogil:
            ${call:wait_for_worker}(...)
        """,
    ),
    "pybind11": Release(
        "py::gil_scoped_release",
        """
        {
            py::gil_scoped_release release;
            ${call:wait_for_worker}(...);
        }
        """,
    ),
    "nanobind": Release(
        "nb::gil_scoped_release",
        """
        {
            nb::gil_scoped_release release;
            ${call:wait_for_worker}(...);
        }
        """,
    ),
    "pyo3": Release(
        "Python::detach",
        """
        py.detach(|| ${call:wait_for_worker}(...));   // `allow_threads` before PyO3 0.26
        """,
    ),
}


def releasing_the_gil(
    case: Case,
    holder: Actor,
    summary: str,
    around: str,
    otherwise: str = "",
    meanwhile: Fix | None = None,
) -> Claim:
    """The claim that the binding beneath the holder's wait is to release the GIL."""
    binding, index = case.binding(holder), parts.border(holder)
    release = _release_for(holder, index)
    fix = Fix(
        "in {binding}, release the GIL {around}, with {how}{otherwise}.",
        binding=binding,
        around=around,
        how=release.how,
        otherwise=otherwise and f"; or {otherwise}",
    )
    called = None if index is None else parts.called_by_binding(holder, index)
    if called is not None:
        fix.also_naming(call=case.place(holder, called))
    return Claim(summary, fix.blaming(binding, meanwhile), release.example, holder)


def in_binding(case: Case, actor: Actor) -> str:
    """`avcodec_close, under Codec.close`: where it waits, and the function that Python called."""
    site, binding = case.site(actor), case.binding(actor)
    if site == binding:
        return str(site)
    is_further_in = (parts.border(actor) or 0) < (parts.site(case.graph, actor) or 0)
    return f"{binding}, from {site}" if is_further_in else f"{site}, under {binding}"


def _release_for(holder: Actor, border: int | None) -> Release:
    stack = holder.stack
    if border is not None and (bound_by := holder.frames[border].bound_by):
        return _BY_TOOL[bound_by]
    nearby = range(stack.interpreter_frame or len(holder.frames))[::-1]
    for index in (*filter(None, [border]), *nearby):
        if tool := next((each for each in _BY_TOOL if stack.is_a(index, each)), None):
            return _BY_TOOL[tool]
    return _BY_TOOL["pyo3"] if language_of(holder) == "Rust" else _MACROS
