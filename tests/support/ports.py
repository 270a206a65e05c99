"""Ports for servers that cannot be handed a listening socket."""

import socket
from contextlib import suppress

# Below those that the kernel picks by itself, so that no client takes one before its server listens.
_PORTS = range(20_000, 32_000)
_claims = []


def free_port():
    """No other call gives the same one, in any process, for as long as this process lives."""
    for port in _PORTS:
        claim = socket.socket(socket.AF_UNIX)
        with suppress(OSError), socket.socket() as trial:
            claim.bind(f"\0tenantbleed-port-{port}")
            trial.bind(("", port))
            _claims.append(claim)
            return port
        claim.close()
    raise OSError("no port is free")
