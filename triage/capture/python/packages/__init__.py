"""One file for each package whose objects are read. `package.py` says what a file can tell."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import TypeVar

from triage.capture.python.packages.package import Package
from triage.capture.python.view import View
from triage.capture.python.vm.frames import PyFrame

T = TypeVar("T")
# Each file has the name of its package's top-level module.
_NAMES = (
    "aiohttp", "aiomysql", "anyio", "asyncpg", "billiard", "celery", "distributed", "django",
    "flask", "gevent", "grpc", "httpcore", "psycopg", "psycopg2", "psycopg_pool", "pymysql",
    "redis", "rq", "sqlalchemy", "tornado", "trio", "urllib3",
)  # fmt: skip


def imported_by(view: View) -> list[Package]:
    names = (name for name in _NAMES if view.interpreter.module(name))
    return [import_module(f"{__name__}.{name}").PACKAGE for name in names]


def entries_for(
    frame: PyFrame, packages: Sequence[Package], table: Callable[[Package], Mapping[str, T]]
) -> Iterator[T]:
    """Yields what one of their tables has for this frame's function."""
    code = frame.code
    for package in packages:
        if (entry := table(package).get(code.short_name)) and f"/{package.module}/" in code.file:
            yield entry
