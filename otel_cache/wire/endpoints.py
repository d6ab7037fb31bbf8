"""Tells a request to a model from all others. The path gives the format and the host the provider."""

import re
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from otel_cache.call import Call
from otel_cache.wire.hosts import provider_at
from otel_cache.wire.values import name

_MAX_URL = 4096
_MAX_HOST = 253
_MAX_TEMPLATES = 512
# Every other request of the app pays for this test alone.
_HINT = re.compile(
    "messages|completions|responses|decisions|invo[kc]|converse|enerateContent|awPredict"
    "|interactions|cachedContents"
).search

_ENDINGS = {
    "/v1/messages": "anthropic.messages",
    "/anthropic/messages": "anthropic.messages",
    "/chat/completions": "openai.chat",
    "/v1/completions": "openai.chat",
    "/responses": "openai.responses",
    "/responses/compact": "openai.responses",
}
# Too common to mean anything, except at a provider's own host.
_PROVIDER_ENDINGS = {"/completions": "openai.chat", "/decisions": "openai.responses"}

# From the last `/model/`, so that no part of a gateway's path becomes the model's name.
_BEDROCK = re.compile(r".*/model/(.+)/(converse|invoke)(-stream|-with-response-stream)?$").match
_BEDROCK_NOT_TEXT = re.compile(r"embed|rerank|stability\.|image-generator|nova-(?:canvas|reel)").search
_GOOGLE = re.compile(r"/([^/:]+):(generateContent|streamGenerateContent|rawPredict|streamRawPredict)$").search
_GOOGLE_PLACE = re.compile(r"/projects/([^/]+)/locations/([^/]+)/").search
_INTERACTION = re.compile(
    r"/v1(?:(?:alpha|beta)\d?)?(?:/projects/[^/]+/locations/[^/]+)?/interactions(?:/([^/:]+))?$"
).search
_CACHED_CONTENT = re.compile(r"/(cachedContents(?:/[^/:]+)?)$").search
_DEPLOYMENT = re.compile(
    r"/(?:openai/deployments|serving-endpoints)/([^/]+)/(?:chat/completions|invocations)$"
)
_POLL = re.compile(r"/responses/([^/]+)$").search
# The ends of recognised paths, and how each is shown. A group matches only words that are written here.
_SHOWN_ENDINGS = {
    f"({'|'.join(_ENDINGS | _PROVIDER_ENDINGS)}|/invocations|/interactions|/cachedContents)$": r"\1",
    r"/model/.+/((?:converse|invoke)(?:-stream|-with-response-stream)?)$": r"/model/{model}/\1",
    r"/(?:models/)?[^/:]+:((?:stream)?(?:[gG]enerateContent|[rR]awPredict))$": r"/models/{model}:\1",
    r"/(responses|interactions|cachedContents)/[^/]+$": r"/\1/{id}",
}
_VERSION_ONLY = re.compile(r"(?:/v\d(?:alpha|beta)?\d?)?").fullmatch
_CACHE_OPERATIONS = {"PATCH": "cache_update", "DELETE": "cache_delete"}

# What each method and address that passed the hint has turned out to be.
_templates: dict[tuple[str, str], Call | None] = {}


def recognize(method: str, url: str) -> Call | None:
    """A new Call with what the URL tells, or None. Query strings and credentials are never kept."""
    address = url.partition("?")[0]
    found = _templates.get(request := (method, address))
    if found is None and request not in _templates:
        if len(address) > _MAX_URL or not _HINT(address):
            return None
        if len(_templates) >= _MAX_TEMPLATES:
            _templates.clear()
        found = _templates[request] = _template(method, address)
    return replace(found) if found else None


def url_pattern(url: str) -> str:
    """A recognised URL's origin and endpoint, such as `https://host/.../chat/completions`.

    The path is written in our own words, because a gateway's can hold a user's id or a token.
    """
    parts = urlsplit(url)
    origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    path = unquote(parts.path).rstrip("/")
    for ending, shown in _SHOWN_ENDINGS.items():
        if found := re.search(ending, path):
            before = path[: found.start()]
            return origin + (before if _VERSION_ONLY(before) else "/...") + found.expand(shown)
    return origin


def _template(method: str, address: str) -> Call | None:
    try:
        parts = urlsplit(address)
    except ValueError:
        return None
    call = Call(host=(parts.hostname or "").rstrip(".")[:_MAX_HOST] or None)
    call.provider, call.region = provider_at(call.host or "")
    path = unquote(parts.path).rstrip("/")
    method = method.upper()
    if method == "POST":
        call.api = _read_post(call, path)
    elif method == "GET":
        call.api = _read_poll(call, path)
    elif method in _CACHE_OPERATIONS and (found := _CACHED_CONTENT(path)) and "/" in found[1]:
        call.api, call.operation = "gemini.generate", _CACHE_OPERATIONS[method]
        call.cache_name = name(found[1])
    if call.api is None:
        return None
    _settle_provider(call, call.api, path)
    call.model = call.request_model
    return call


def _read_post(call: Call, path: str) -> str | None:
    if found := _DEPLOYMENT.search(path):
        call.request_model = name(found[1])
        return "openai.chat"
    for ending, api in (_ENDINGS | _PROVIDER_ENDINGS if call.provider else _ENDINGS).items():
        if path.endswith(ending):
            return api
    if found := _BEDROCK(path):
        call.request_model, call.streamed = name(found[1]), bool(found[3])
        return None if _BEDROCK_NOT_TEXT(found[1]) else f"bedrock.{found[2]}"
    if found := _GOOGLE(path):
        call.request_model, call.streamed = name(found[1]), found[2].startswith("stream")
        if found[2].endswith("Content"):
            return "gemini.generate"
        if "/publishers/anthropic/" in path:
            return None if found[1] == "count-tokens" else "anthropic.messages"
        return "openai.chat" if "/publishers/mistralai/" in path else None
    if (found := _INTERACTION(path)) and not found[1]:
        return "gemini.interactions"
    if path.endswith("/cachedContents"):
        call.operation = "cache_create"
        return "gemini.generate"
    return None


def _read_poll(call: Call, path: str) -> str | None:
    call.operation = "poll"
    if (found := _POLL(path)) and (call.provider or found[1].startswith("resp_")):
        call.response_id = name(found[1])
        return "openai.responses"
    if (found := _INTERACTION(path)) and found[1] and (call.provider or found[1].startswith("v1_")):
        call.response_id = name(found[1])
        return "gemini.interactions"
    return None


def _settle_provider(call: Call, api: str, path: str) -> None:
    """A path that only one platform uses names it, even behind a gateway."""
    if place := _GOOGLE_PLACE(path):
        call.provider = call.provider or "gcp.vertex_ai"
        call.region = name(place[2])
        # Gemini caches by project. Claude on Google Cloud caches by organisation, which no URL names.
        if api.startswith("gemini."):
            call.workspace = name(place[1])
    elif api.startswith("gemini."):
        call.provider = call.provider or ("gcp.vertex_ai" if "/publishers/" in path else "gcp.gemini")
    elif api.startswith("bedrock."):
        call.provider = call.provider or "aws.bedrock"
    elif api == "anthropic.messages" and call.provider == "azure.ai.openai":
        call.provider = "anthropic"
    if call.provider == "gcp.vertex_ai" and call.host == "aiplatform.googleapis.com":
        call.region = call.region or "global"
