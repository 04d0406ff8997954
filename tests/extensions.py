"""Builds one small extension with each binding tool, once, into the cache."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zlib
from pathlib import Path

import nanobind

from tests.runtimes import made_once
from tests.support import DATA

SOURCES = DATA / "bindings"
SHARED = ["-shared", "-fPIC", "-pthread", "-O1", "-g", f"-I{sysconfig.get_path('include')}"]
CARGO = """
[package]
name = "by_pyo3"
version = "0.1.0"
edition = "2021"
[lib]
crate-type = ["cdylib"]
path = "by_pyo3.rs"
[dependencies]
pyo3 = { version = "0.17", features = ["extension-module"] }
"""
DEBIANS_CRATES = [
    '--config=source.crates-io.replace-with="debian"',
    '--config=source.debian.directory="/usr/share/cargo/registry"',
]


def extension(tool):
    """The path of the module `by_TOOL`."""
    (source,) = SOURCES.glob(f"by_{tool}.*")

    def build(folder):
        folder.mkdir()
        shutil.copy(source, folder)
        for command in COMMANDS[tool](folder):
            environment = {**os.environ, "PYO3_PYTHON": sys.executable}
            subprocess.run(command, cwd=folder, env=environment, check=True)

    version = f"{sysconfig.get_python_version()}-{zlib.crc32(source.read_bytes()):x}"
    return made_once(f"{tool}-{version}", build) / f"by_{tool}.so"


def _cython(folder):
    yield [sys.executable, "-m", "cython", "-3", "by_cython.pyx"]
    yield ["gcc", *SHARED, folder / "by_cython.c", "-o", "by_cython.so"]


def _nanobind(folder):
    root = Path(nanobind.include_dir()).parent
    headers = [f"-I{root}/include", f"-I{root}/ext/robin_map/include"]
    sources = [folder / "by_nanobind.cpp", root / "src/nb_combined.cpp"]
    yield ["g++", "-std=c++17", *SHARED, *headers, *sources, "-o", "by_nanobind.so"]


def _pyo3(folder):
    (folder / "Cargo.toml").write_text(CARGO)
    yield ["cargo", "build", "--quiet", "--offline", *DEBIANS_CRATES]
    yield ["mv", "target/debug/libby_pyo3.so", "by_pyo3.so"]


COMMANDS = {"cython": _cython, "nanobind": _nanobind, "pyo3": _pyo3}
