"""Open WebUI with a stand-in model, and two ordinary users who each have some data."""

import secrets
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from tests.real import servers
from tests.real.environments import environment
from tests.real.presets import bare_environment
from tests.real.unaided import Account, offline

LEAKING, FIXED = "0.6.18", "0.12.4"
# Each release gets the libraries of its own time. The older one imports a package that it does not declare.
_PINS = {LEAKING: ("--exclude-newer=2025-07-25", "itsdangerous"), FIXED: ()}
_EXCLUDES = servers.APPS / "open-webui-excludes.txt"
_PASSWORD = "A-local-password-1"
_V1 = "POST /api/v1"

_OFF = (
    *("ANONYMIZED_TELEMETRY", "ENABLE_OTEL", "ENABLE_VERSION_UPDATE_CHECK", "ENABLE_COMMUNITY_SHARING"),
    *("ENABLE_OLLAMA_API", "ENABLE_RETRIEVAL_QUERY_GENERATION"),
)
_ON = (
    *("OFFLINE_MODE", "HF_HUB_OFFLINE", "DO_NOT_TRACK", "SCARF_NO_ANALYTICS", "ENABLE_CHANNELS"),
    "USER_PERMISSIONS_FEATURES_AUTOMATIONS",
    *(f"USER_PERMISSIONS_WORKSPACE_{kind}_ACCESS" for kind in ("KNOWLEDGE", "PROMPTS", "MODELS", "SKILLS")),
)


@contextmanager
def open_webui(version, home: Path):
    """Yields the users' accounts by name. The server keeps its databases in `home`."""
    wanted = (f"open-webui=={version}", f"--excludes={_EXCLUDES}", *_PINS[version])
    program = environment(f"open-webui-{version}", *wanted, python="3.11") / "bin/open-webui"
    home.mkdir()
    with offline(), servers.app(sys.executable, "parrot") as model_port:
        port = servers.free_port()
        command = [program, "serve", "--host", servers.HOST, "--port", port]
        settings = _settings(home, f"{servers.url(model_port)}/v1")
        with servers.serving(command, port, cwd=home, env=settings, patience=600):
            yield _seed(servers.url(port), version)


def _settings(home, model_url):
    settings = dict.fromkeys(_OFF, "false") | dict.fromkeys(_ON, "true")
    for prefix in ("", "RAG_", "AUDIO_STT_", "AUDIO_TTS_", "IMAGES_"):
        settings |= {f"{prefix}OPENAI_API_BASE_URL": model_url, f"{prefix}OPENAI_API_KEY": "unused"}
    return bare_environment(
        home,
        DATA_DIR=str(home),
        ENV="dev",  # which serves the OpenAPI file
        WEBUI_SECRET_KEY=secrets.token_hex(32),
        RAG_EMBEDDING_ENGINE="openai",
        RAG_EMBEDDING_MODEL="parrot",
        AUDIO_STT_ENGINE="openai",
        **settings,
    )


def _seed(url, version):
    def login(name):
        return {"name": name, "email": f"{name}@example.test", "password": _PASSWORD}

    admin = Account(url, Account(url).ask(f"{_V1}/auths/signup", login("admin"))["token"])
    everyone = {"principal_type": "user", "principal_id": "*", "permission": "read"}
    public = {"access_control": None} if version == LEAKING else {"access_grants": [everyone]}
    admin.ask(f"{_V1}/models/create", {"id": "parrot", "name": "parrot", "meta": {}, "params": {}} | public)
    accounts = {}
    for name in ("ann", "bob"):
        user = admin.ask(f"{_V1}/auths/add", login(name) | {"role": "user"})
        account = accounts[name] = Account(url, user["token"])
        _add_records(account, name, {"access_control": {}} if version == LEAKING else {"access_grants": []})
        if version == LEAKING:  # where only an admin makes channels
            rights = {right: {"group_ids": [], "user_ids": [user["id"]]} for right in ("read", "write")}
            channel = admin.ask(f"{_V1}/channels/create", {"name": name, "access_control": rights})
        else:
            channel = account.ask(
                f"{_V1}/channels/create", {"name": name, "type": "group", "is_private": True}
            )
        account.ask(f"{_V1}/channels/{channel['id']}/messages/post", {"content": f"A reminder for {name}"})
    return accounts


def _add_records(account, name, private):
    def make(path, body=None, **options):
        return account.ask(f"{_V1}/{path}", body, **options)["id"]

    folder = make("folders/", {"name": f"Plans of {name}"})
    for subject in ("travel", "taxes", "health"):
        text = f"What {name} wrote about {subject}"
        message = {"id": "first", "parentId": None, "childrenIds": [], "role": "user", "content": text}
        history = {"currentId": "first", "messages": {"first": message}}
        chat = make("chats/new", {"chat": {"title": text, "messages": [message], "history": history}})
        make("notes/create", {"title": text, "data": {"content": {"md": text}}} | private)
        make("memories/add", {"content": text})
    make(f"chats/{chat}/folder", {"folder_id": folder})
    account.ask(f"{_V1}/chats/{chat}/tags", {"name": f"tag-of-{name}"})
    make_prompt = {"command": f"/brief-{name}", "title": "Brief", "name": "Brief", "content": f"Brief {name}"}
    account.ask(f"{_V1}/prompts/create", make_prompt | private)
    upload = {"file": (f"lease-{name}.txt", f"The lease of {name}", "text/plain")}
    file = make("files/?process_in_background=false", files=upload)
    base = make("knowledge/create", {"name": f"Papers of {name}", "description": "Kept for later"} | private)
    make(f"knowledge/{base}/file/add", {"file_id": file})


def rows(home):
    """Each row of the server's database, and each text in its vector store, after the table's name."""
    found = set()
    for path, only in (("webui.db", "%"), ("vector_db/chroma.sqlite3", "embedding_metadata")):
        with closing(sqlite3.connect(f"file:{home / path}?mode=ro", uri=True, timeout=60)) as database:
            tables = database.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE ?", [only]
            )
            for (table,) in tables.fetchall():
                found |= {(table, *row) for row in database.execute(f'SELECT * FROM "{table}"')}
    return found
