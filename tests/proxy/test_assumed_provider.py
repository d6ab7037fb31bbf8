"""`run --proxy` where no variable names a host. A server on loopback stands in for every provider."""

import os
from dataclasses import replace

import httpx
import pytest

from otel_cache.launch.handover import Settings
from otel_cache.proxy import providers
from otel_cache.proxy.base_urls import proxies
from tests.support.loopback_requests import MESSAGES

CLAUDE, GPT, GEMINI = "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"
OWN_KEYS = [
    (CLAUDE, {"X-Api-Key": "sk-ant-api03-dummy", "Idempotency-Key": "1"}, "?beta=true"),
    (CLAUDE, {"authorization": "Bearer sk-ant-oat01-dummy", "x-api-key": ""}, ""),
    (GPT, {"authorization": "Bearer sk-proj-dummy"}, ""),
    (GPT, {"authorization": "Bearer sk-dummyT3BlbkFJdummy"}, ""),
    (GEMINI, {"x-goog-api-key": "AIza-dummy"}, ""),
    (GEMINI, {}, "?key=AIza-dummy"),
]
OTHER_KEYS = [
    (CLAUDE, {}, ""),
    (CLAUDE, {"x-api-key": "sk-dummy"}, ""),
    (CLAUDE, {"x-api-key": "sk-ant-dummy", "authorization": "Bearer dummy"}, ""),
    (CLAUDE, {"x-api-key": "sk-ant-dummy", "Helicone-Auth": "Bearer dummy"}, ""),
    (GPT, {"authorization": "Bearer sk-or-v1-dummy"}, ""),
    (GPT, {"authorization": "Bearer sk-ant-dummy"}, ""),
    (GPT, {"api-key": "dummy"}, ""),
    (GEMINI, {}, "?key=sk-dummy"),
    (GEMINI, {}, "?key=AIza-dummy&code=dummy"),
    (GEMINI, {"x-goog-api-key": "AIza-dummy", "x-goog-iap-jwt-assertion": "dummy"}, ""),
    (CLAUDE, {"x-api-key": "sk-ant-dummy", "x-gateway-password": "dummy"}, ""),
]


@pytest.fixture
def ask(provider, tmp_path, monkeypatch):
    """Sends each request through the proxies of a run that has these variables."""
    monkeypatch.setattr(providers, "PROVIDERS", [replace(it, url=provider.url) for it in providers.PROVIDERS])
    monkeypatch.chdir(tmp_path)
    settings = Settings(
        folders=[str(tmp_path)],
        marks=os.devnull,
        db=str(tmp_path / "db"),
        service=None,
        default_service="shop",
        version=None,
        forwards=False,
        import_roots=[],
        extension_suffix="",
    )

    def send(requests, **exported):
        with monkeypatch.context() as patch, httpx.Client(verify=False, trust_env=False) as client:
            patch.setattr(os, "environ", {"OPENAI_API_KEY": "dummy", "OTEL_CACHE_HASH_KEY": "k"} | exported)
            with proxies(settings, [], print) as urls:
                return [
                    client.post(f"{urls[variable]}/v1/messages{query}", json=MESSAGES, headers=headers)
                    for variable, headers, query in requests
                ]

    return send


def test_the_providers_own_key_or_login_passes(ask):
    assert [answer.status_code for answer in ask(OWN_KEYS)] == [200] * len(OWN_KEYS)


def test_what_may_be_meant_for_a_gateway_goes_nowhere(ask, provider):
    for (variable, _, _), answer in zip(OTHER_KEYS, ask(OTHER_KEYS), strict=True):
        assert answer.status_code == 400
        assert f"Export {variable} " in answer.text
        assert "dummy" not in answer.text
    assert provider.received == []


def test_a_header_that_is_not_known_as_a_providers_reaches_only_a_named_upstream(ask, provider):
    known = {"x-api-key": "sk-ant-dummy", "anthropic-beta": "b", "x-stainless-os": "Linux"}
    unknown = {"cookie": "a=b", "x-bf-vk": "dummy", "x-never-heard-of": "dummy"}
    for exported in ({}, {CLAUDE: provider.url}):
        assert ask([(CLAUDE, known | unknown, "")], **exported)[0].status_code == 200
    assumed, named = ({n.lower(): v for n, v in it.headers.items()} for it in provider.received)
    assert known.items() <= assumed.items()
    assert named.keys() - assumed.keys() == unknown.keys()


def test_a_named_upstream_gets_any_key(ask, provider):
    answers = ask(OTHER_KEYS, **dict.fromkeys([CLAUDE, GPT, GEMINI], provider.url))
    assert [answer.status_code for answer in answers] == [200] * len(OTHER_KEYS)
