"""What the `prompt_cache` fixture gives a test."""

from collections.abc import Iterable
from functools import partial
from types import ModuleType
from typing import Any

from otel_cache.capture.caller import find_caller
from otel_cache.capture.clients.body_reader import as_bytes
from otel_cache.capture.guard import guarded
from otel_cache.capture.patching import CLIENTS, ImportWatcher, Method, Patches
from otel_cache.capture.recorder import ReadRequest
from otel_cache.capture.route import current_route
from otel_cache.capture.watch import wrap_client
from otel_cache.hash_key import HashKey
from otel_cache.prompt.memo import Memo
from otel_cache.prompt.parse import parse_prompt
from otel_cache.prompt.request import read_request
from otel_cache.testing.checks import Request, cacheability_faults, stability_faults
from otel_cache.wire.endpoints import recognize


class PromptCache:
    """Requests are compared within a route: the name from `otel_cache.route`, else the calling function."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        # No hash is shown or kept, so the user's own key is not needed.
        self._memo = Memo(HashKey.from_text("pytest"))
        self._watching = False
        self._last_client: str | None = None
        self._patches = Patches()
        hooks = {
            module: partial(wrap_client, wrapper, self._patches, partial(self._see, wrapper))
            for module, wrapper in CLIENTS.items()
            if wrapper != "botocore"
        }
        self._imports = ImportWatcher({**hooks, "botocore.client": self._wrap_botocore})

    def assert_stable(self, route: str | None = None, *, history: bool = True) -> None:
        """Fails if what one request caches is changed in the next.

        Pass `history=False` to compare only tools, system prompt and settings, as for separate conversations.
        """
        __tracebackhide__ = True
        routes = self._by_route(route)
        if all(len(requests) < 2 for requests in routes):
            raise AssertionError(
                f"Stability takes two requests of one route and API, and the test made {self._summary()}. "
                'Call the code twice, or give the calls one name with otel_cache.route("...").'
            )
        _fail(fault for requests in routes for fault in stability_faults(requests, history=history))

    def assert_cacheable(self, route: str | None = None, *, min_tokens: int | None = None) -> None:
        """Fails if nothing that the requests share would be cached. `min_tokens` replaces the minimum."""
        __tracebackhide__ = True
        _fail(
            fault for requests in self._by_route(route) for fault in cacheability_faults(requests, min_tokens)
        )

    def clear(self) -> None:
        """Forgets the requests so far, such as those of the test's set-up."""
        self.requests.clear()

    def __enter__(self) -> "PromptCache":
        self._watching = True
        self._imports.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._watching = False
        self._imports.stop()
        self._patches.undo()

    def _by_route(self, route: str | None) -> list[list[Request]]:
        __tracebackhide__ = True
        if not self.requests:
            raise AssertionError(
                "The test made no LLM request. Mock the HTTP transport, not the SDK's methods, "
                "so that a request is built."
            )
        # Requests in different formats cannot be compared.
        routes: dict[tuple[str | None, str | None], list[Request]] = {}
        for request in self.requests:
            if route in (None, request.route):
                routes.setdefault((request.route, request.call.api), []).append(request)
        if not routes:
            raise AssertionError(f"No request has the route {route!r}. The test made {self._summary()}.")
        return list(routes.values())

    def _summary(self) -> str:
        routes = [request.route for request in self.requests]
        return ", ".join(f"{routes.count(route)} of {route!r}" for route in dict.fromkeys(routes))

    @guarded
    def _see(self, client: str, method: str, url: object, read: ReadRequest) -> None:
        """Looks at a request, and follows no response."""
        call = recognize(method, str(url)) if self._watching else None
        body = read()[0] if call and call.operation == "inference" else None
        if not (call and body and read_request(call, body, self._memo)):
            return
        # One client can run on another, and both see the request.
        if self.requests and body is self.requests[-1].body and client != self._last_client:
            return
        if (prompt := parse_prompt(call.api, body)) is not None:
            caller = find_caller(own_frames=1)
            call.route, call.call_site = current_route() or caller.function, caller.site
            self._last_client = client
            self.requests.append(Request(prompt, number=len(self.requests) + 1, call=call, body=body))

    def _wrap_botocore(self, client: ModuleType) -> None:
        """Where the request is built, because Stubber and moto answer before anything is sent."""

        def wrap(build: Method) -> Method:
            def watched(*args: Any, **kwargs: Any) -> Any:
                request = build(*args, **kwargs)
                self._see(
                    "botocore", request["method"], request["url"], lambda: (as_bytes(request["body"]), {})
                )
                return request

            return watched

        self._patches.wrap(client.BaseClient, "_convert_to_request_dict", wrap)


def _fail(faults: Iterable[str]) -> None:
    __tracebackhide__ = True
    if found := list(faults):
        raise AssertionError("\n\n".join(found))
