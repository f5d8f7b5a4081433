"""Who is asking, and whether they may."""

import hmac
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request

from bethink.core import threads
from bethink.core.messages import Json
from bethink.serve.http import ApiError


@dataclass(frozen=True)
class User:
    """Whom a request is from. A user sees only the conversations begun under the same `name`.

    Args:
        world: For `context.world`, beside `{"user": name}`.
        deps: For `context.deps`.
        can_approve: False leaves approvals to someone else, who calls `Agent.resume`.
    """

    name: str
    world: Mapping[str, Json] = field(default_factory=dict)
    deps: Any = None
    can_approve: bool = True


Identify = Callable[[Request], Awaitable[User | str | None] | User | str | None]

ANYONE = User("")
"""The holder of the token, in an app that does not name its users."""


def check_token(request: Request, token: str) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    is_right = hmac.compare_digest(given.strip().encode("latin-1"), token.encode())
    if scheme.lower() != "bearer" or not is_right:
        message = "send the server's token in the header 'Authorization: Bearer TOKEN'"
        raise ApiError(401, "invalid_api_key", message)


def check_origin(request: Request, allowed: Collection[str]) -> None:
    """Refuses a request that a browser makes for another site, which may carry its cookies."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if site:
        is_ours = site in ("same-origin", "none")
    else:  # an old browser, or a page on plain HTTP
        is_ours = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not is_ours and origin not in allowed:
        message = f"pages of {origin or 'other sites'} may not use this server"
        raise ApiError(403, "origin_not_allowed", message)


async def identify(request: Request, function: Identify | None) -> User:
    if function is None:
        return ANYONE
    found = await threads.call(function, request)
    user = User(found) if isinstance(found, str) else found
    if not (user is None or (isinstance(user, User) and isinstance(user.name, str))):
        raise TypeError(f"`user` must return a string, a User with one, or None, not {found!r}")
    if not (user and user.name):
        raise ApiError(401, "unknown_user", "the request names no known user")
    return user
