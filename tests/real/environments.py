"""Virtual environments for third-party software, which stays out of the project's own."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INSTALL_SECONDS = 900


def environment(name: str, *requirements: str, project: bool = False) -> Path:
    """The directory of a venv with `requirements`, and with this checkout (editable) if `project`.

    It is made once, in .cache/envs or $TENANTBLEED_ENVS, and again only if what it should hold changes.
    """
    home = Path(os.environ.get("TENANTBLEED_ENVS") or ROOT / ".cache" / "envs").absolute()
    home.mkdir(parents=True, exist_ok=True)
    directory = home / name
    wanted = [*requirements, *(["--editable", str(ROOT)] if project else [])]
    contents = "\n".join([sys.version, *wanted])
    stamp = directory / "contents.txt"  # written last, so that a half-made environment is never used
    with (home / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != contents:
            shutil.rmtree(directory, ignore_errors=True)
            _uv("venv", "--python", sys.executable, str(directory))
            if wanted:
                _uv("pip", "install", "--python", str(directory / "bin" / "python"), *wanted)
            stamp.write_text(contents)
    return directory


def _uv(*arguments: str) -> None:
    uv = shutil.which("uv") or shutil.which("uv", path=ROOT / ".tools" / "bin")
    if uv is None:
        raise RuntimeError("uv is neither on PATH nor in .tools/bin: run `make install`")
    done = subprocess.run([uv, *arguments], capture_output=True, text=True, timeout=INSTALL_SECONDS)
    if done.returncode:
        raise RuntimeError(f"uv {' '.join(arguments)} failed:\n{done.stderr}")
