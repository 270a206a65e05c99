"""The plan's TLS settings as an SSL context."""

import ssl

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.schema import Tls


def client_context(tls: Tls) -> ssl.SSLContext:
    """Trusts `ca` alone if it is given, else the system's authorities."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not tls.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if tls.ca:
        _trust(context, tls.ca)
    elif tls.verify:
        context.load_default_certs()
    if tls.cert:
        _identify(context, tls.cert, tls.key)
    elif tls.key:
        raise UsageError("target.tls.key is set, but target.tls.cert is not")
    return context


def _trust(context: ssl.SSLContext, ca: str) -> None:
    try:
        context.load_verify_locations(ca)
    except OSError as error:
        raise UsageError(f"target.tls.ca: cannot use {ca}: {_reason(error, 'a PEM certificate')}") from error


def _identify(context: ssl.SSLContext, cert: str, key: str | None) -> None:
    def refuse_passphrase() -> str:  # or OpenSSL would prompt for it, in a worker with no terminal
        raise UsageError(f"target.tls: the key in {key or cert} has a passphrase; give a decrypted copy")

    try:
        context.load_cert_chain(cert, key, refuse_passphrase)
    except OSError as error:
        files = f"{cert} with {key}" if key else cert
        reason = _reason(error, "a PEM certificate and its key")
        raise UsageError(f"target.tls.cert: cannot use {files}: {reason}") from error


def _reason(error: OSError, wanted: str) -> str:
    return f"expected {wanted}" if isinstance(error, ssl.SSLError) else str(error.strerror)
