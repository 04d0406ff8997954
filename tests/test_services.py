"""Each file of capture/python/packages against its real package, in an old and a current release."""

import contextlib
import json
import subprocess
import time

import pytest

from samples.hang import running
from samples.services import PYTHONS, command
from samples.services.backends import backends
from tests.support import ROOT, opening, patched, report, triage
from triage.capture.databases.libpq import offsets_loaded
from triage.capture.databases.statements import without_values
from triage.model.snapshot import LONG_WAIT

SECRET = "hunter2"
ROW = "deadlock", "database-lock", "audit reserve"
UNREAD_ROW = "stalled", "database-lock", "audit reserve"
DRY = "deadlock", "pool-exhaustion", "tariff quote"
DRY_UNTIL_TIMEOUT = "stalled", "pool-exhaustion", "tariff quote"
LOCKS = "deadlock", "task-cycle", "restock reprice"
LOCKS_UNTIL_TIMEOUT = "stalled", "task-cycle", "restock reprice"
QUEUES = "stalled", "queue-cycle", "restock reprice"
STUCK = "stalled", "stuck-request", "/orders/7 fetch_rates 127.0.0.1:"

# By file and scene: the verdict, the rule, and words of the summary.
HANGS = {
    "databases": {
        "psycopg2_twice": ROW,
        "psycopg2_elsewhere": UNREAD_ROW,
        "psycopg_and_a_lock": ROW,
        "asyncpg_twice": ROW,
        "sqlalchemy_twice": ROW,
        "sqlalchemy_async": ROW,
        "flask_session": ROW,
        "left_open": ("stalled", "database-lock", "audit"),
        "django_aliases": ROW,
        "pymysql_twice": UNREAD_ROW,
        "aiomysql_twice": UNREAD_ROW,
        "redis_lock": ROW,
    },
    "pools": {
        "sqlalchemy_pool": DRY_UNTIL_TIMEOUT,
        "psycopg_pool": DRY_UNTIL_TIMEOUT,
        "asyncpg_pool": DRY,
        "aiomysql_pool": DRY,
        "redis_pool": ("deadlock", "pool-exhaustion", "watch quote"),
        "aiohttp_pool": DRY,
        "urllib3_pool": ("deadlock", "pool-exhaustion", "streamed quote"),
        "httpx_pool": DRY,
        "anyio_threads": ("deadlock", "pool-exhaustion", "tariff thread"),
    },
    "loops": {
        "gevent_locks": LOCKS,
        "gevent_queues": QUEUES,
        "trio_locks": LOCKS,
        "trio_channels": QUEUES,
        "trio_deadline": LOCKS_UNTIL_TIMEOUT,
        "anyio_locks": LOCKS,
        "anyio_streams": QUEUES,
        "anyio_deadline": LOCKS_UNTIL_TIMEOUT,
    },
    "servers": {
        "gunicorn_processes": ("stalled", "stuck-request", "/orders/7 fetch_rates workers"),
        "gunicorn_threads": STUCK,
        "gunicorn_greenlets": STUCK,
        "uvicorn_threads": STUCK,
        "uvicorn_uvloop": STUCK,
        "uvicorn_blocked": ("stalled", "loop-stalled", "/orders/7 fetch_rates tasks"),
        "aiohttp_server": STUCK,
        "tornado_server": STUCK,
        "grpc_server": ("stalled", "stuck-request", "order fetch_rates"),
        "lost_result": ("stalled", "unanswered-wait", "/orders/7 predict"),
        "calls_itself": ("stalled", "pool-starvation", "/orders/7 fetch_rates"),
        "loop_calls_itself": ("stalled", "loop-blocked", "/orders/7 fetch_rates"),
    },
    "jobs": {
        "celery_subtask": ("stalled", "pool-starvation", "statement collect"),
        "celery_polled": ("stalled", "pool-starvation", "statement poll"),
        "dask_subtask": ("stalled", "pool-starvation", "statement"),
        "rq_job": ("stalled", "stuck-request", "jobs.statement"),
    },
}
# These add no package to the rest, so one release is enough.
ONLY_CURRENT = {
    "psycopg2_elsewhere", "left_open", "gunicorn_threads", "uvicorn_blocked", "lost_result",
    "calls_itself", "loop_calls_itself", "celery_polled", "gevent_queues", "trio_channels",
}  # fmt: skip


@pytest.fixture(scope="module")
def environment():
    with backends() as found:
        yield found


@contextlib.contextmanager
def playing(environment, file, scenes, healthy=False, release="current"):
    """The scenes settle side by side."""
    with contextlib.ExitStack() as stack:
        pids = {}
        for scene in scenes:
            arguments = command(file, scene, healthy, release)
            options = {"env": environment, "stderr": subprocess.DEVNULL}
            pids[scene] = stack.enter_context(running(arguments, 0, **options)).pid
        time.sleep(LONG_WAIT + 0.5)
        yield pids


@pytest.mark.parametrize("release", PYTHONS)
@pytest.mark.parametrize("file", HANGS)
def test_hangs_are_named(environment, file, release):
    scenes = [each for each in HANGS[file] if release == "current" or each not in ONLY_CURRENT]
    with playing(environment, file, scenes, release=release) as pids:
        reports = {scene: report("attach", pid) for scene, pid in pids.items()}
    for scene, found in reports.items():
        verdict, rule, words = HANGS[file][scene]
        assert (scene, found["verdict"], opening(found)["rule"]) == (scene, verdict, rule)
        assert [word for word in words.split() if word not in opening(found)["summary"]] == []
        assert SECRET not in json.dumps(found), scene


@pytest.mark.parametrize("file", HANGS)
def test_the_same_work_that_goes_on_is_healthy(environment, file):
    verdicts = {}
    for scene in HANGS[file]:  # in turn, since busy programs would slow each other down
        arguments = command(file, scene, healthy=True)
        with running(arguments, 1, env=environment, stderr=subprocess.DEVNULL) as service:
            # A look that catches a new task at a lock cannot tell who holds it. An alarm counts.
            looks = (report("attach", service.pid)["verdict"] for _ in range(6))
            decided = (verdict for verdict in looks if verdict != "inconclusive")
            verdicts[scene] = next(decided, "inconclusive")
    assert {scene: each for scene, each in verdicts.items() if each != "no-deadlock"} == {}


def test_every_package_is_installed_in_both_releases():
    files = (ROOT / "triage/capture/python/packages").glob("[a-z]*.py")
    modules = sorted(path.stem for path in files if path.stem != "package")
    for release in PYTHONS:
        python = command("", "", release=release)[0]
        script = "import sys, importlib.util as u; assert all(map(u.find_spec, sys.argv[1:]))"
        subprocess.run([python, "-c", script, *modules], check=True)


def test_a_database_that_is_elsewhere_is_left_for_the_user_to_ask(environment):
    with playing(environment, "databases", ["psycopg2_elsewhere"]) as pids:
        found = report("attach", pids["psycopg2_elsewhere"])
    query = found["processes"][0]["threads"][0]["query"]
    assert (query["waits_for_lock"], query["blockers"]) == (None, [])
    assert f"pg_blocking_pids({query['backend']})" in " ".join(opening(found)["evidence"])


def test_frames_stand_in_for_a_driver_that_cannot_be_read(environment):
    blind = "from triage.capture.databases import libpq\nlibpq.layout_of = lambda *_: None"
    with playing(environment, "databases", ["sqlalchemy_twice"]) as pids:
        found = report("attach", pids["sqlalchemy_twice"], base=patched(blind))
    assert found["verdict"] in ("stalled", "deadlock")
    assert "audit" in opening(found)["summary"]
    assert found["processes"][0]["threads"][0]["query"]["statement"].endswith("where id = ?")


def test_redact_hides_paths_and_statements(environment):
    with playing(environment, "databases", ["psycopg2_twice"]) as first:
        statement = triage("attach", *first.values(), "--redact", "--format", "json").stdout
    with playing(environment, "servers", ["gunicorn_threads"]) as second:
        path = triage("attach", *second.values(), "--redact", "--format", "json").stdout
    assert "database-lock" in statement and "set note" not in statement
    assert "stuck-request" in path and "/orders/7" not in path


@pytest.mark.parametrize(
    ("statement", "is_postgresql", "shown"),
    [
        ("update t2 set a = 'it''s', b = 1.5e3 where id = 7", True, "update t2 set a = ?, b = ? where id = ?"),
        ('select "name" from t where a = $1', True, 'select "name" from t where a = $1'),
        ('select 1 from t where a = "secret"', False, "select ? from t where a = ?"),
        ("select $x$ secret $x$, E'a\\'secret'", True, "select ? …"),
        ("select $x$ a 'secret $x$, 2", True, "select ?, ?"),
        ("select 'a secret that is cut sh", True, "select ?"),
        ("select a /* secret */ from t -- secret", True, "select a from t"),
    ],
)  # fmt: skip
def test_a_statement_is_shown_without_its_values(statement, is_postgresql, shown):
    assert without_values(statement, is_postgresql) == shown


@pytest.mark.parametrize(
    ("code", "offsets"),
    [
        ("4885ff 7407 8b87f8010000 c3 b801000000 c3", [0x1F8]),  # x86-64: mov 0x1f8(%rdi),%eax
        ("600000b4 00f841b9 c0035fd6", [0x1F8]),  # AArch64: ldr w0, [x0, #504]
        ("8b86f8010000 c3 00", []),  # from the second argument
    ],
)
def test_libpqs_getters_give_its_offsets(code, offsets):
    assert offsets_loaded(bytes.fromhex(code)) == offsets
