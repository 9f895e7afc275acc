"""Calls to an OpenSearch or Elasticsearch server: patient with a busy one, and a failure is one line with no secret."""

import json
import logging
import os
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from ragunc.errors import UserError

PAUSES = (1, 2, 4, 8, 16, 32)
"""Seconds between the tries of one call."""
_TIMEOUT_SECONDS = 120
_IMPATIENT_SECONDS = 5
_NOTICED_SECONDS = 8
_BUSY = (429, 502, 503, 504)
_DISK_FULL = ("disk usage exceeded", "No space left on device")
log = logging.getLogger(__name__)


class _FailedCall(Exception):
    def __init__(self, explanation: str, *, may_pass: bool = False) -> None:
        super().__init__(explanation)
        self.may_pass = may_pass


class SearchServer:
    def __init__(self, url: str, *, patient: bool = True) -> None:
        """Without patience, a call is tried once and briefly."""
        from opensearchpy import Transport

        self.url = url
        self._patient = patient
        self._has_answered = False
        parts = urlsplit(url)
        secure = parts.scheme == "https"
        host = {"host": parts.hostname, "port": parts.port or (443 if secure else 80), "url_prefix": parts.path}
        timeout = _TIMEOUT_SECONDS if patient else _IMPATIENT_SECONDS
        self._transport = Transport([host], use_ssl=secure, http_auth=_credentials(), timeout=timeout, max_retries=0)

    def call(self, method: str, path: str, body: Any = None, *, accept: Sequence[int] = ()) -> dict[str, Any]:
        """A list is sent as JSON Lines. `accept` names statuses that are no failure, of the call or of its parts.

        Every call must be safe to repeat.
        """
        pauses = iter(PAUSES if self._patient else ())
        while True:
            try:
                return self._try(method, path, body, accept)
            except _FailedCall as failure:
                if not failure.may_pass or (pause := next(pauses, None)) is None:
                    # Without the client's own error, which would put the whole reply into a stored traceback.
                    raise UserError(f"The search server at {self.url} {failure}.") from None
                # A shorter pause passes unnoticed, and a loaded server asks for many.
                if pause >= _NOTICED_SECONDS:
                    log.warning("The search server at %s is busy or away: trying again in %d s.", self.url, pause)
            time.sleep(pause)

    def _try(self, method: str, path: str, body: Any, accept: Sequence[int]) -> dict[str, Any]:
        from opensearchpy import exceptions

        headers = None
        if isinstance(body, list):
            body, headers = "".join(json.dumps(line) + "\n" for line in body), {"content-type": "application/x-ndjson"}
        try:
            reply = self._transport.perform_request(method, path, body=body, ignore=accept, headers=headers)
        except exceptions.SSLError as error:
            raise _FailedCall(
                f"failed the TLS handshake ({error.error}): export SSL_CERT_FILE with the certificate of its "
                "authority, or use http:// if it has no TLS"
            ) from None
        except exceptions.ConnectionError as error:
            # One that never answered is more likely misnamed than restarting, and the user is waiting.
            raise _FailedCall(
                f"does not answer ({type(error.info).__name__}): start it, or correct retriever.url",
                may_pass=self._has_answered,
            ) from None
        except exceptions.TransportError as error:
            details = error.info.get("error") if isinstance(error.info, dict) else None
            raise _refusal(int(error.status_code), details) from None
        except (exceptions.SerializationError, UnicodeDecodeError):
            reply = None
        if not isinstance(reply, dict):
            raise _FailedCall("is not OpenSearch or Elasticsearch: correct retriever.url")
        self._has_answered = True
        _check_parts(reply, accept)
        return reply


def _credentials() -> tuple[str, str] | None:
    user, password = os.environ.get("OPENSEARCH_USER"), os.environ.get("OPENSEARCH_PASSWORD")
    if bool(user) != bool(password):
        raise UserError("Only one of OPENSEARCH_USER and OPENSEARCH_PASSWORD is set: export both, or neither.")
    # The client encodes them as Latin-1, and the servers read UTF-8.
    return (_as_latin1(user), _as_latin1(password)) if user and password else None


def _as_latin1(text: str) -> str:
    return os.fsencode(text).decode("latin-1")


def _check_parts(reply: dict[str, Any], accept: Sequence[int]) -> None:
    """The server answers 200 even when some passages were not stored, or a search saw only some of them."""
    for part in [reply, *reply.get("responses", ()), *(item["create"] for item in reply.get("items", ()))]:
        if part is not reply and "error" in part:
            if part["status"] not in accept:
                raise _refusal(part["status"], part["error"])
        elif "hits" in part and (part["timed_out"] or part.get("terminated_early") or part["_shards"]["failed"]):
            raise _FailedCall("cut a search short: check its health and its search time-out", may_pass=True)


def _refusal(status: int, details: Any) -> _FailedCall:
    """Quotes only the server's own structured errors. A proxy's page may echo the request, credentials and all."""
    details = details if isinstance(details, dict) else {}
    everything = json.dumps(details)
    if status == 401 or details.get("type") == "security_exception":
        return _FailedCall(
            f"refused access (HTTP {status}): export OPENSEARCH_USER and OPENSEARCH_PASSWORD of an account that may "
            "manage and search the indexes ragunc-*"
        )
    if any(sign in everything for sign in _DISK_FULL):
        return _FailedCall("has a full disk: free some space there and run again. Stored passages are kept")
    if "maxClauseCount" in everything or "too_many_clauses" in everything or "too_many_nested_clauses" in everything:
        return _FailedCall("refused a query of too many words: raise its indices.query.bool.max_clause_count")
    reason = f" ({details['type']}: {str(details.get('reason'))[:200]})" if "type" in details else ""
    return _FailedCall(f"answered HTTP {status}{reason}: check retriever.url and its log", may_pass=status in _BUSY)
