"""Virtual environments for third-party software, which stays out of the project's own."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INSTALL_SECONDS = 900


def environment(name: str, *requirements: str, project: bool = False, python: str = "") -> Path:
    """The directory of a venv with `requirements`, and with this checkout (editable) if `project`.

    It is made once, in .cache/envs or $TENANTBLEED_ENVS, and again only if what it should hold changes.
    `python` is a version such as "3.12", for software that does not run on every one.
    """
    wanted = [*requirements, *(["--editable", str(ROOT)] if project else [])]
    interpreter = (
        conda_environment(f"python{python}", f"python={python}") / "bin/python" if python else sys.executable
    )
    with _made_once(name, "\n".join([python or sys.version, *wanted])) as (directory, is_due):
        if is_due:
            _uv("venv", "--python", str(interpreter), str(directory))
            if wanted:
                _uv("pip", "install", "--python", str(directory / "bin" / "python"), *wanted)
    return directory


def node_packages(name: str, *packages: str) -> Path:
    """The directory of a `node_modules` with these packages, whose install scripts are not run."""
    with _made_once(name, "\n".join(packages)) as (directory, is_due):
        if is_due:
            directory.mkdir()
            _run("npm", "install", "--prefix", str(directory), "--ignore-scripts", "--no-audit", *packages)
    return directory


def conda_environment(name: str, *packages: str) -> Path:
    """The directory of an environment with these programs from conda-forge."""
    with _made_once(name, "\n".join(packages)) as (directory, is_due):
        if is_due:
            if not shutil.which("micromamba"):
                raise RuntimeError(f"{name} comes from conda-forge: put micromamba on PATH")
            channel = ("--override-channels", "--channel", "conda-forge")
            _run("micromamba", "create", "--yes", "--quiet", "--prefix", str(directory), *channel, *packages)
    return directory


@contextmanager
def _made_once(name: str, contents: str) -> Iterator[tuple[Path, bool]]:
    """Yields a directory's path, and whether the block has to make it."""
    home = Path(os.environ.get("TENANTBLEED_ENVS") or ROOT / ".cache" / "envs").absolute()
    home.mkdir(parents=True, exist_ok=True)
    directory = home / name
    stamp = directory / "contents.txt"  # written last, so that a half-made environment is never used
    with (home / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        is_due = not stamp.exists() or stamp.read_text() != contents
        if is_due:
            shutil.rmtree(directory, ignore_errors=True)
        yield directory, is_due
        stamp.write_text(contents)


def _uv(*arguments: str) -> None:
    uv = shutil.which("uv") or shutil.which("uv", path=ROOT / ".tools" / "bin")
    if uv is None:
        raise RuntimeError("uv is neither on PATH nor in .tools/bin: run `make install`")
    _run(uv, *arguments)


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, timeout=INSTALL_SECONDS)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
