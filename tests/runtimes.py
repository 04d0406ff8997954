"""Other C libraries, Pythons and pytests than this machine's, fetched once into the cache."""

import fcntl
import os
import shutil
import subprocess
import sys

from samples.hang import compiled
from tests.support import DATA
from triage.cache import cache_folder

# From conda-forge, this machine and Debian 13. TEST_GLIBCS adds folders that hold a libc.so.6.
GLIBCS = ["2.17", "2.28", "system", "trixie"]
GLIBCS += filter(None, os.environ.get("TEST_GLIBCS", "").split(":"))
PYTHONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]


def made_once(name, make):
    """`make` fills the folder that it is given."""
    folder = cache_folder() / "runtimes" / name
    folder.parent.mkdir(exist_ok=True)
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            (folder / "complete").touch()
    return folder


def _fetched(name, command):
    def fetch(folder):
        subprocess.run(command(str(folder)), check=True, stdout=subprocess.DEVNULL)

    return made_once(name, fetch)


def _conda(package):
    create = ["micromamba", "create", "-q", "-y", "-c", "conda-forge", package, "-p"]
    return _fetched(package.replace("=", "-"), lambda folder: [*create, folder])


def geckodriver():
    return str(_conda("geckodriver") / "bin/geckodriver")


def debian_mirror():
    if mirror := os.environ.get("DEBIAN_MIRROR"):
        return mirror
    listing = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return subprocess.check_output(listing, text=True).split()[0]


def _sysroot(version):
    return _conda(f"sysroot_linux-64={version}") / "x86_64-conda-linux-gnu/sysroot"


def libraries(glibc):
    if glibc == "system":
        return "/lib/x86_64-linux-gnu"
    if glibc.startswith("/"):
        return glibc
    if glibc != "trixie":
        return _sysroot(glibc) / "lib64"
    return trixie() / "usr/lib/x86_64-linux-gnu"


def trixie():
    """A root of Debian 13, with its Python."""

    def extract(folder):
        options = ["-q", "--mode=chrootless", "--variant=extract", "--include=python3.13-minimal"]
        subprocess.run(["mmdebstrap", *options, "trixie", folder, debian_mirror()], check=True)
        for name in ("lib", "lib64"):
            if not (folder / name).exists():
                (folder / name).symlink_to(f"usr/{name}")

    return made_once("debian-trixie", extract)


def with_glibc(source, glibc):
    """Built against the oldest, so that it runs on all."""
    oldest, folder = _sysroot("2.17"), libraries(glibc)
    linking = (
        f"-Wl,--dynamic-linker={folder}/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath={folder}"
    )
    building = [f"--sysroot={oldest}", f"-B{oldest}/usr/lib64", f"-L{oldest}/usr/lib64"]
    return compiled(source, ["gcc", "-O2", "-g", "-pthread", *building, linking])


def python_3_13(glibc="system"):
    original, folder = _conda("python=3.13") / "bin/python3.13", libraries(glibc)
    copy = original.with_name("python-on-" + glibc.replace("/", "-"))
    if not copy.exists():
        loader = ["--set-interpreter", f"{folder}/ld-linux-x86-64.so.2"]
        search = ["--force-rpath", "--set-rpath", f"{folder}:{original.parents[1]}/lib"]
        partial = copy.with_name(f"partial-{os.getpid()}")
        subprocess.run(["patchelf", *loader, *search, "--output", partial, original], check=True)
        partial.chmod(0o755)
        partial.replace(copy)
    return copy


def old_pytest(version, pluggy):
    install = [sys.executable, "-m", "pip", "install", "-q", f"pytest=={version}"]
    return _fetched(f"pytest-{version}", lambda at: [*install, f"pluggy=={pluggy}", "--target", at])


def python_with_torch():
    def install(folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q"]
        subprocess.run([*pip, "--no-compile", "torch==2.13.0"], check=True)

    return str(made_once("torch-2.13.0", install) / "bin/python")


def python(version):
    """Debian's own is stripped. A `t` build is free-threaded."""
    if version == "3.11":
        return "/usr/bin/python3"
    package = "python-freethreading" if version.endswith("t") else "python"
    return str(_conda(f"{package}={version.removesuffix('t')}") / "bin/python3")


def musl_python():
    """As on Alpine. Nobody packages one for Debian, so it is built from Debian's source."""
    source = f"{debian_mirror()}pool/main/p/python3.11/python3.11_3.11.2.orig.tar.gz"
    script = DATA / "build_musl_python.sh"
    return str(_fetched("python-musl", lambda at: ["bash", script, source, at]) / "python")
