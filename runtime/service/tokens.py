"""The main token, the tokens of workspaces, and judging tokens.

A workspace's token is `capsand.NAME.EXPIRY.SIGNATURE`, and is stored nowhere. It is signed with the
main token and the workspace's secret, so it survives a restart, and ends when either changes.

A judging token is `capsand-judge.EXPIRY.SIGNATURE`, and opens only `/run_code`. It is signed with
the main token alone.
"""

import base64
import hashlib
import hmac
import re
import time
from typing import NamedTuple

from .refusals import Refusal

_SIGNED = re.compile(r"capsand\.([\w-]{1,200})\.(\d{1,20})\.([0-9a-f]{64})", re.ASCII)
_FOR_JUDGING = re.compile(r"capsand-judge\.(\d{1,20})\.([0-9a-f]{64})", re.ASCII)
_JUDGING = "/run_code"  # signed in place of a workspace's name, which it can never equal


class Claim(NamedTuple):
    """The fields of a workspace's token, before its signature has been checked."""

    workspace: str
    expiry: int  # in milliseconds since 1970
    signature: str


def unauthorized(message: str) -> Refusal:
    recovery = "Send a valid token as `Authorization: Bearer TOKEN`, or as Basic's password."
    refusal = Refusal(401, "unauthorized", message, recovery)
    refusal.headers["WWW-Authenticate"] = "Bearer"
    return refusal


def not_valid() -> Refusal:
    return unauthorized("The token is not valid.")


def token_in(header: str) -> str:
    scheme, _, rest = header.strip().partition(" ")
    if scheme.lower() == "basic":
        try:
            rest = base64.b64decode(rest).decode("latin-1").partition(":")[2]
        except ValueError:
            raise not_valid() from None
    if scheme.lower() not in ("basic", "bearer") or not rest.strip():
        raise unauthorized("The request has no token.")
    return rest.strip()


def claim_of(token: str) -> Claim:
    try:
        if found := _SIGNED.fullmatch(token):
            name = base64.urlsafe_b64decode(found[1] + "==").decode()
            if _encoded_name(name) == found[1]:  # accept only the canonical base64
                return Claim(name, int(found[2]), found[3])
    except ValueError:
        pass
    raise not_valid()


class Tokens:
    def __init__(self, main: str) -> None:
        self._main = main
        self._digest = _digest(main)

    def is_main(self, token: str) -> bool:
        return hmac.compare_digest(_digest(token), self._digest)  # digests hide the length too

    def issue(self, workspace: str, secret: str, seconds: float) -> str:
        expiry = _expiry_after(seconds)
        return (
            f"capsand.{_encoded_name(workspace)}.{expiry}.{self._sign(workspace, expiry, secret)}"
        )

    def verify(self, claim: Claim, secret: str | None) -> None:
        expected = self._sign(claim.workspace, claim.expiry, secret or "")
        if not (hmac.compare_digest(claim.signature, expected) and secret):
            raise not_valid()
        _check_expiry(claim.expiry)

    def issue_for_judging(self, seconds: float) -> str:
        expiry = _expiry_after(seconds)
        return f"capsand-judge.{expiry}.{self._sign(_JUDGING, expiry, '')}"

    def admits_judge(self, token: str, is_for_judging: bool) -> bool:
        """Return whether this is a judging token. Raise if it is invalid, or for another route."""
        if not (found := _FOR_JUDGING.fullmatch(token)):
            return False
        if not hmac.compare_digest(found[2], self._sign(_JUDGING, int(found[1]), "")):
            raise not_valid()
        _check_expiry(int(found[1]))
        if not is_for_judging:
            message = "This token is for POST /run_code alone."
            raise Refusal(403, "permission_denied", message, "Post to that, or use the main token.")
        return True

    def hidden_in(self, text: str) -> str:
        """Redact tokens for the log, in case a client has put one in a path."""
        text = _FOR_JUDGING.sub("[token]", _SIGNED.sub("[token]", text))
        return text.replace(self._main, "[token]")

    def _sign(self, workspace: str, expiry: int, secret: str) -> str:
        key = self._digest + secret.encode()
        return hmac.new(key, f"{expiry} {workspace}".encode(), hashlib.sha256).hexdigest()


def _expiry_after(seconds: float) -> int:
    return round((time.time() + seconds) * 1000)


def _check_expiry(expiry: int) -> None:
    if time.time() * 1000 >= expiry:
        raise unauthorized("The token has expired.")


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _encoded_name(name: str) -> str:
    return base64.urlsafe_b64encode(name.encode()).decode().rstrip("=")
