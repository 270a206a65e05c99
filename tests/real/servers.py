"""Third-party servers, each on a free loopback port for the length of a `with` block.

A server that is not installed fails its test. `make test-real` installs them.
"""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.ports import free_port

HOST = "127.0.0.1"
APPS = Path(__file__).parent / "apps"
START_SECONDS = 90
STOP_SECONDS = 15


def program(name):
    """Its path. Debian keeps daemons off an ordinary user's PATH."""
    versions = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = shutil.which(name, path=os.pathsep.join([*versions, os.environ["PATH"], "/usr/sbin"]))
    return path or pytest.fail(f"{name} is not installed: run `make test-real`", pytrace=False)


def url(port):
    return f"http://{HOST}:{port}"


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


@contextmanager
def serving(command, port, *, ready=is_listening, stop=signal.SIGTERM, patience=START_SECONDS, **options):
    """Runs `command` until the block ends, and yields `port` once `ready(port)`. `options` go to Popen."""
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            **options,
        )
        try:
            deadline = time.monotonic() + patience
            while not ready(port):
                if child.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    said = log.read()[-4000:].decode(errors="replace")
                    pytest.fail(f"{command[0]} did not start:\n{said}", pytrace=False)
                time.sleep(0.03)
            yield port
        finally:
            child.send_signal(stop)
            try:
                child.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()


@contextmanager
def unprivileged():
    """A directory, and the Popen options to work in it. PostgreSQL and PgBouncer refuse to run as root."""
    with tempfile.TemporaryDirectory(prefix="tenantbleed-") as name:
        options = {"cwd": name}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(name, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        yield Path(name), options


@contextmanager
def app(python, name, *, suffix="py", **settings):
    """Yields the port of apps/NAME.SUFFIX, which reads PORT and its settings from the environment."""
    port = free_port()
    environ = os.environ | {key: str(value) for key, value in (settings | {"PORT": port}).items()}
    with serving([python, APPS / f"{name}.{suffix}"], port, env=environ, stop=signal.SIGKILL):
        yield port


@contextmanager
def redis():
    port = free_port()
    with unprivileged() as (_, options):
        command = [program("redis-server"), "--bind", HOST, "--port", port, "--save", ""]
        with serving(command, port, **options):
            yield port


def redis_keys(port):
    command = [program("redis-cli"), "-h", HOST, "-p", str(port), "--scan"]
    return subprocess.run(command, text=True, check=True, stdout=subprocess.PIPE).stdout.splitlines()


@contextmanager
def postgres():
    """Its superuser is `postgres`, and every login is trusted."""
    port = free_port()
    with unprivileged() as (directory, options):
        data = directory / "data"
        create = [program("initdb"), "--no-sync", "--auth=trust", "--username=postgres", "--no-locale"]
        subprocess.run([*create, "--encoding=UTF8", data], check=True, stdout=subprocess.DEVNULL, **options)
        command = [program("postgres"), "-D", data, "-h", HOST, "-p", port, "-k", "", "-F"]
        with serving(command, port, ready=_takes_queries, stop=signal.SIGQUIT, **options):
            yield port


def _takes_queries(port):
    command = [program("pg_isready"), "--quiet", "-h", HOST, "-p", str(port), "-U", "postgres"]
    return is_listening(port) and subprocess.run(command).returncode == 0


def sql(port, statements):
    """What psql prints for these statements, as the superuser."""
    command = [program("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", f"postgresql://postgres@{HOST}:{port}"]
    return subprocess.run(command, input=statements, text=True, check=True, stdout=subprocess.PIPE).stdout


@contextmanager
def pgbouncer(postgres_port, *, user, pool_size):
    """Transaction pooling in front of the database `postgres`."""
    port = free_port()
    with unprivileged() as (directory, options):
        (directory / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host={HOST} port={postgres_port} user={user}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = transaction\ndefault_pool_size = {pool_size}\n"
        )
        (directory / "pgbouncer.ini").chmod(0o644)
        with serving([program("pgbouncer"), "pgbouncer.ini"], port, stop=signal.SIGKILL, **options):
            yield port


@contextmanager
def nginx(upstream_port, location=""):
    """A reverse proxy: the defaults, but for the directives in `location`. `pages` is a cache zone."""
    port = free_port()
    with unprivileged() as (directory, options):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (directory / "nginx.conf").write_text(
            f"""
            daemon off;
            pid nginx.pid;
            events {{ worker_connections 1000; }}
            http {{
                access_log off;
                {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                proxy_cache_path cache keys_zone=pages:8m;
                server {{
                    listen {HOST}:{port};
                    location / {{
                        proxy_pass http://{HOST}:{upstream_port};
                        {location}
                    }}
                }}
            }}
            """
        )
        (directory / "nginx.conf").chmod(0o644)
        command = [program("nginx"), "-e", "stderr", "-p", directory, "-c", "nginx.conf"]
        with serving(command, port, **options):
            yield port
