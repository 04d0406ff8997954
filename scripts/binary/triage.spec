"""What PyInstaller packs. It provides the capitalised names."""

import os
import re
import subprocess
from pathlib import Path

import triage
from triage.audit.build import compile_shim, ready_built

PACKAGE = Path(triage.__file__).parent
NEWEST_GLIBC = (2, 28)
# These two are read as text, by the catalogue's cache and by gdb.
READ_AS_TEXT = ("entries.py", "lock_variables_in_gdb.py")
UNUSED = """
    _bz2 _codecs_cn _codecs_hk _codecs_iso2022 _codecs_jp _codecs_kr _codecs_tw _decimal _hashlib
    _ssl _uuid asyncio curses lz4.block markdown_it pydoc pygments pytest readline rich setuptools
    sqlite3 ssl tkinter unittest xml
""".split()


def glibc_needed(binary):
    symbols = subprocess.check_output(["objdump", "-p", binary], text=True)
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", symbols)
    return max(((int(major), int(minor)) for major, minor in versions), default=(2, 0))


compile_shim(os.environ["CC"].split(), ready_built(), ["-s"])
files = [path.relative_to(PACKAGE.parent) for path in PACKAGE.rglob("*") if path.is_file()]
modules = [
    ".".join(path.with_suffix("").parts).removesuffix(".__init__")
    for path in files
    if path.suffix == ".py" and not re.match("pytest_|__main__|lock_variables_in", path.name)
]
data = [
    (str(PACKAGE.parent / path), str(path.parent))
    for path in files
    if path.suffix not in (".py", ".pyc", ".c", ".h") or path.name in READ_AS_TEXT
]
analysis = Analysis(
    ["entry.py"],
    hiddenimports=[*modules, "tree_sitter_c", "tree_sitter_cpp", "tree_sitter_rust"],
    datas=data,
    excludes=UNUSED,
)
too_new = [name for name, path, _ in analysis.binaries if glibc_needed(path) > NEWEST_GLIBC]
if too_new:
    raise SystemExit(f"These need a newer glibc than {NEWEST_GLIBC}: {too_new}")

# This hook loads multiprocessing at every start, for workers that triage never spawns.
scripts = [each for each in analysis.scripts if each[0] != "pyi_rth_multiprocessing"]
EXE(
    PYZ(analysis.pure),
    scripts,
    analysis.binaries,
    analysis.datas,
    name="triage",
    strip=True,
    cdict={"BINARY": False, "EXTENSION": False, "DATA": False},
)
