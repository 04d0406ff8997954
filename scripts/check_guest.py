"""Tries attach, cores and Yama on aarch64 with pointer authentication, in a QEMU guest.

python -m scripts.check_guest FOLDER      # as root; FOLDER keeps the guest's files between runs

It needs qemu-system-arm, mmdebstrap, gcc-aarch64-linux-gnu and cpio. The guest runs Debian 13 on
Debian's kernel, with no network, and scripts/workloads/guest_checks.py as its only task.
"""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from samples.hang import PROGRAMS
from tests.runtimes import debian_mirror
from tests.support import DATA, ROOT

PACKAGES = "linux-image-arm64,python3,elfutils,gdb,busybox-static,libstdc++6,base-files"
SOURCES = [PROGRAMS / f"{name}.c" for name in ("lock_order", "join_cycle", "signal_reentry")]
SOURCES += [DATA / "accused.c", DATA / "checked_calls.c"]
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /sbin
export PATH=/usr/bin:/sbin PYTHONPATH=/opt:/opt/site HOME=/tmp DEBUGINFOD_URLS=
mount -t proc proc /proc; mount -t devtmpfs dev /dev; mount -t tmpfs tmp /tmp
python3 -u /opt/guest_checks.py
poweroff -f
"""


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def install(root):
    extract = ["--variant=extract", "--arch=arm64", f"--include={PACKAGES}"]
    run("mmdebstrap", *extract, "trixie", root, debian_mirror())
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    platforms = [f"--platform=manylinux{each}_aarch64" for each in ("_2_28", "2014")]
    wheels = ["--python-version=3.13", "--only-binary=:all:", *platforms, "pytest", *needs]
    run(sys.executable, "-m", "pip", "install", "-q", "--target", root / "opt/site", *wheels)
    for unneeded in ("lib/modules", "usr/lib/modules", "usr/share/doc", "usr/share/locale"):
        shutil.rmtree(root / unneeded, ignore_errors=True)


def add_checkout(root):
    for name in ("triage", "grammars"):
        shutil.rmtree(root / "opt" / name, ignore_errors=True)
        shutil.copytree(ROOT / name, root / "opt" / name)
    scripts = [ROOT / "scripts/workloads/guest_checks.py", PROGRAMS / "python_lock.py"]
    for script in (*scripts, DATA / "gil_mutex.py"):
        shutil.copy(script, root / "opt")
    compiler = ["aarch64-linux-gnu-gcc", "-O2", "-g", "-pthread", "-mbranch-protection=pac-ret"]
    for source in SOURCES:
        run(*compiler, source, "-o", root / "opt" / source.stem)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)


def boot(root):
    image = root.with_name("initramfs")
    with image.open("wb") as file:
        run("find . | cpio --quiet -o -H newc", shell=True, cwd=root, stdout=file)
    machine = ["-M", "virt", "-cpu", "max,pauth-impdef=on", "-smp", "2", "-m", "4G", "-nic", "none"]
    (kernel,) = root.glob("boot/vmlinuz-*")
    system = ["-kernel", kernel, "-initrd", image, "-append", "console=ttyAMA0 quiet panic=-1"]
    command = ["qemu-system-aarch64", *machine, *system, "-nographic", "-no-reboot"]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
    ) as guest:
        for line in guest.stdout:
            print(line, end="", flush=True)
            yield line.strip()


if __name__ == "__main__":
    guest_root = Path(sys.argv[1], "root").resolve()
    if not guest_root.exists():
        guest_root.parent.mkdir(parents=True, exist_ok=True)
        install(guest_root)
    add_checkout(guest_root)
    sys.exit("Every check passed." not in list(boot(guest_root)))
