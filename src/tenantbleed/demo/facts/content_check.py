"""An outside command that reads a fact's value and prints allow, taint or reject."""

import asyncio
import os
import shlex
import shutil
import signal
from asyncio.subprocess import PIPE
from contextlib import suppress

from tenantbleed.demo.web import HttpError
from tenantbleed.model.errors import UsageError

TIMEOUT_SECONDS = 5.0
_AT_ONCE = 8
_VERDICTS = ("allow", "taint", "reject")


class ContentCheck:
    def __init__(self, command: str) -> None:
        try:
            self._words = shlex.split(command)
        except ValueError as error:
            raise UsageError(f"the content check cannot be read as a command: {error}") from None
        if not self._words or shutil.which(self._words[0]) is None:
            raise UsageError(f"the content check {command!r} names no program that can be run")
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def verdict(self, value: str) -> str:
        """A check that breaks admits nothing, and its 502 cannot be taken for a rejection."""
        try:
            async with self._turns:
                word = await self._run(value)
        except OSError as error:  # which covers the timeout
            raise HttpError(502, f"the content check did not finish: {type(error).__name__}") from None
        if word not in _VERDICTS:
            raise HttpError(502, f"the content check must exit 0 and print one of {', '.join(_VERDICTS)}")
        return word

    async def _run(self, value: str) -> str:
        child = await asyncio.create_subprocess_exec(
            *self._words, stdin=PIPE, stdout=PIPE, start_new_session=True
        )
        assert child.stdin and child.stdout
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                if not child.stdin.is_closing():  # a command may answer without reading
                    child.stdin.write(value.encode())
                    child.stdin.close()
                line = await child.stdout.read(100)
                return line.decode(errors="replace").strip() if await child.wait() == 0 else ""
        finally:
            if child.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
