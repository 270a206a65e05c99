"""The project as a user gets it: installed outside the checkout, from a wheel and from git."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.real.environments import ROOT

pytestmark = pytest.mark.timeout(400)

UV = shutil.which("uv") or ROOT / ".tools/bin/uv"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
HIDDEN = ("PYTHONPATH", "VIRTUAL_ENV", "PYTHONDONTWRITEBYTECODE")


def run(*command, cwd=None, **variables):
    environ = {name: value for name, value in os.environ.items() if name not in HIDDEN}
    environ |= {"UV_PYTHON_DOWNLOADS": "never"} | variables
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def find_python(version, scratch):
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found = subprocess.run([UV, "python", "find", "--system", version], capture_output=True, text=True)
    candidates = [sys.executable, shutil.which(f"python{version}"), found.stdout.strip()]
    for python in filter(None, [*candidates, *pyenv.glob(f"versions/{version}.*/bin/python")]):
        said = subprocess.run([python, "--version"], capture_output=True, text=True).stdout
        if said.startswith(f"Python {version}."):
            return python
    if not shutil.which("micromamba"):
        pytest.fail(f"Python {version} is not installed", pytrace=False)
    run("micromamba", "create", "-qy", "-p", scratch / "conda", "-c", "conda-forge", f"python={version}")
    return scratch / "conda/bin/python"


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files that git tracks or would track, as they are now."""
    clone = tmp_path_factory.mktemp("clone")
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "Snapshot"]):
        run(*git, *command)
    return clone


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    out = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--out-dir", out, cwd=clone)  # by way of the source distribution
    (built,) = out.glob("*.whl")
    return built


@pytest.fixture(scope="module", params=[("wheel", "3.13"), ("git", "3.11")], ids="-".join)
def installed(request, clone, wheel, tmp_path_factory):
    """The programs of a new environment, which is made with no compiler to be found."""
    (route, version), scratch = request.param, tmp_path_factory.mktemp("installed")
    run(UV, "venv", "--seed", "--python", find_python(version, scratch), scratch / "venv")
    programs, missing = scratch / "venv/bin", str(scratch / "no-compiler")
    if route == "wheel":
        run(UV, "pip", "install", "--python", programs / "python", wheel, cwd=scratch, CC=missing)
    else:
        run(programs / "pip", "install", "--no-compile", f"git+file://{clone}", cwd=scratch, CC=missing)
    return programs


def test_one_wheel_serves_every_platform(wheel):
    assert wheel.name == f"tenantbleed-{VERSION}-py3-none-any.whl"


def test_the_wheel_states_its_licence_and_its_extra(wheel):
    with zipfile.ZipFile(wheel) as archive:
        info = f"tenantbleed-{VERSION}.dist-info"
        metadata = archive.read(f"{info}/METADATA").decode()
        assert b"Apache License" in archive.read(f"{info}/licenses/LICENSE")
        assert {name.partition("/")[0] for name in archive.namelist()} == {"tenantbleed", info}
    assert "License-Expression: Apache-2.0\n" in metadata
    assert "Provides-Extra: ray\n" in metadata


def test_every_file_of_the_package_is_installed(installed, clone):
    def files(package):
        return {str(p.relative_to(package)) for p in package.rglob("*.*") if "__pycache__" not in p.parts}

    (package,) = installed.parent.glob("lib/*/site-packages/tenantbleed")
    assert files(package) == files(clone / "src/tenantbleed")
    assert {"py.typed", "corpus/data/cases.toml", "report/templates/report.html"} <= files(package)


def test_the_demo_runs(installed, tmp_path):
    assert "PASS" in run(installed / "tenantbleed", "demo", "--out", "run", cwd=tmp_path)
    assert "tenant-leak" in (tmp_path / "run/report.html").read_text()


def test_a_preset_is_written(installed, tmp_path):
    run(installed / "tenantbleed", "init", "--preset", "mem0", cwd=tmp_path)
    (plan,) = tmp_path.glob("*.toml")
    assert "search" in tomllib.loads(plan.read_text())["ops"]


def test_version_and_completion(installed, tmp_path):
    said = run(installed / "tenantbleed", "--version", cwd=tmp_path)
    assert said == f"tenantbleed {VERSION}\n"
    script = """
        eval "$(tenantbleed --show-completion)"
        COMP_WORDS=(tenantbleed run --dur) COMP_CWORD=2
        _tenantbleed_completion tenantbleed
        echo "${COMPREPLY[@]}"
    """
    path = f"{installed}{os.pathsep}{os.environ['PATH']}"
    assert run("bash", "-c", script, cwd=tmp_path, PATH=path) == "--duration\n"


def test_the_demo_runs_on_the_lowest_versions_allowed(wheel, clone, tmp_path):
    run(UV, "venv", "--python", find_python("3.11", tmp_path), tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    lowest = ("--resolution", "lowest-direct", "-r", clone / "pyproject.toml")
    run(UV, "pip", "install", "--python", programs / "python", *lowest, wheel, cwd=tmp_path)
    installed = run(UV, "pip", "freeze", "--python", programs / "python", cwd=tmp_path)
    floors = tomllib.loads((clone / "pyproject.toml").read_text())["project"]["dependencies"]
    assert next(floor for floor in floors if floor.startswith("msgspec")).replace(">=", "==") in installed
    assert "--duration" in run(programs / "tenantbleed", "run", "--help", cwd=tmp_path)
    assert "PASS" in run(programs / "tenantbleed", "demo", "--out", "run", cwd=tmp_path)


def test_the_images_environment_has_pip_and_the_command(clone, tmp_path):
    """Runs the Dockerfile's own uv commands, without Ray, on the files that it copies."""
    dockerfile, environment = (clone / "workers/Dockerfile").read_text(), tmp_path / "environment"
    (context := tmp_path / "context").mkdir()
    for verb, rest in re.findall(r"^(COPY|RUN) ((?!--from|workers|apt-get|pip).*)", dockerfile, re.MULTILINE):
        if verb == "COPY":
            run("cp", "-r", *(clone / name for name in rest.split()[:-1]), ".", cwd=context)
        else:
            script = rest.replace("/opt/tenantbleed", str(environment)).replace(" --extra ray", "")
            path = f"{Path(UV).parent}{os.pathsep}{os.environ['PATH']}"
            run("sh", "-c", script, cwd=context, UV_PROJECT_ENVIRONMENT=str(environment), PATH=path)
    assert "tenantbleed" in run(environment / "bin/pip", "list")
    assert VERSION in run(environment / "bin/tenantbleed", "--version")
