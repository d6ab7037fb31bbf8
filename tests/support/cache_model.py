"""The demo's sequential model of the providers' caches, with the APIs, models and faults that only tests use.

provider = Provider()
answer = provider.call("https://api.anthropic.com/v1/messages", body, start_s=time.time())
answer.usage.read_tokens, answer.usage.cost_usd, answer.body   # the whole response, in the URL's format
"""

from collections import defaultdict
from dataclasses import replace
from hashlib import sha256

from otel_cache.demo import caches, rendering
from otel_cache.demo import provider as demo
from otel_cache.demo.caches import Traffic
from otel_cache.demo.provider import Terms
from otel_cache.demo.rendering import MESSAGE_TOKENS, TTL_SECONDS, Block, tokenize

AUTOMATIC_CHUNK = 128
AUTOMATIC = {
    "gpt-4.1": Terms(1024, input_usd=2, read=0.25),
    "gpt-4o": Terms(1024, input_usd=2.5, read=0.5),
    "gpt-5": Terms(1024, input_usd=1.25),
    "gemini-3.6-flash": Terms(4096, input_usd=0.75),
    "deepseek/deepseek-v4-pro-0813": Terms(AUTOMATIC_CHUNK, input_usd=0.66, read=1 / 30),
    "GLM-5": Terms(AUTOMATIC_CHUNK, input_usd=1, read=0.2),
}
# Where an automatic cache keeps an entry for other than OpenAI's half hour.
AUTOMATIC_TTL_S = {"gemini-3.6-flash": 300, "deepseek/deepseek-v4-pro-0813": 600, "GLM-5": 300}
# An image costs the same whatever its bytes.
IMAGE_KINDS, IMAGE_TOKENS = ("image", "image_url", "input_image", "inlineData"), 1100
TERMS = {
    **demo.TERMS,
    **AUTOMATIC,
    "claude-haiku-4-5": Terms(4096, input_usd=1),
    "claude-sonnet-4-5": Terms(1024, input_usd=3),
    "claude-sonnet-5-5": Terms(512, input_usd=2, read=0.05),
    "global.anthropic.claude-sonnet-4-6": Terms(1024, input_usd=3),
    "us.anthropic.claude-sonnet-4-6": Terms(1024, input_usd=3.3),
    "gpt-5.6-terra": Terms(1024, input_usd=2, long_write=2.5),
}


class Caches(caches.Caches):
    def automatic(self, request, *, ttl_s, lost):
        """Any repeated prefix, in whole chunks and at no charge. A `lost` request reaches a cold machine."""
        tokens = []
        for block in request.blocks:
            tokens += [block.role] * block.hidden_tokens
            tokens += tokenize(block.text)
        key, read = hash(request.scope), 0
        for end in range(AUTOMATIC_CHUNK, len(tokens) + 1, AUTOMATIC_CHUNK):
            key = hash((key, *tokens[end - AUTOMATIC_CHUNK : end]))
            if end >= request.min_tokens:
                if self._readable(key, request) and not lost:
                    read = end
                self._write(key, request, ttl_s)
        return Traffic(read)


class Provider(demo.Provider):
    """Serves Bedrock, Chat Completions and Gemini too, and holds the history of a response.

    `miss_rate` is the share of calls that an automatic cache misses at random. `merge_tool_runs` says whether
    a run of tool blocks is one step of Claude's look-back; by default it is, except on Bedrock.
    """

    terms = TERMS

    def __init__(self, seed=0, *, miss_rate=0, merge_tool_runs=None):
        super().__init__(seed)
        self._caches = defaultdict(Caches)
        self.answer_as(headers=None, upstream=None)
        self._miss_rate = miss_rate
        self._merge_tool_runs = merge_tool_runs
        self._histories = {}
        # False behind a gateway that strips the breakpoints.
        self.honors_breakpoints = True

    def answer_as(self, headers, upstream):
        """Each credential has a cache of its own, at each of a router's upstreams."""
        self.caches = self._caches[frozenset((headers or {}).values()), upstream]

    def call(self, url, body, start_s, *, ttft_s=0, reply="Done."):
        url = url.removesuffix("-stream").replace(":generateContent", "/generateContent")
        answer = super().call(url, body, start_s, ttft_s=ttft_s, reply=reply)
        if "input" in body:
            said = Block("assistant", "text", reply, MESSAGE_TOKENS, ends_message=True)
            self._histories[answer.id] = [*self._history(body), said]
        return answer

    def _history(self, body):
        held = self._histories[body["previous_response_id"]] if body.get("previous_response_id") else []
        return [*held, *rendering.openai_history(body)]

    def blocks(self, api, body):
        if api == "generateContent":
            body = _gemini_as_chat(body)
        if api in ("completions", "responses", "generateContent"):
            blocks = [*rendering.openai_head(body), *self._history(body)]
        else:
            blocks = super().blocks(api, body)
        if "deepseek" in body.get("model", ""):
            # Its template puts the tools after the system text.
            blocks.sort(key=lambda block: block.role != "developer")
        return [_image(block) if block.kind in IMAGE_KINDS else block for block in blocks]

    def use_cache(self, request, model, body):
        if not self.honors_breakpoints:
            return Traffic()
        if model in AUTOMATIC:
            ttl_s = TTL_SECONDS["5m" if body.get("prompt_cache_retention") == "in_memory" else "30m"]
            ttl_s = AUTOMATIC_TTL_S.get(model, ttl_s)
            return self.caches.automatic(request, ttl_s=ttl_s, lost=self.random.random() < self._miss_rate)
        on_bedrock = "anthropic.claude" in model
        if self._merge_tool_runs is False or (on_bedrock and self._merge_tool_runs is None):
            return self.caches.claude(request, merge_tool_runs=False)
        return super().use_cache(request, model, body)

    def response(self, api, response_id, model, reply, usage):
        if own := {"converse": _converse, "completions": _chat, "generateContent": _gemini}.get(api):
            return own(response_id, model, reply, usage)
        body = super().response(api, response_id, model, reply, usage)
        if api == "responses" and model in AUTOMATIC:
            del body["usage"]["input_tokens_details"]["cache_write_tokens"]
        return body


def _image(block):
    name = sha256(block.text.encode()).hexdigest()[:8]
    return replace(block, text=name, hidden_tokens=block.hidden_tokens + IMAGE_TOKENS)


def _gemini_as_chat(body):
    system = {"role": "system", **body.get("systemInstruction", {"parts": []})}
    return {
        "tools": [tool for group in body.get("tools", []) for tool in group["functionDeclarations"]],
        "messages": [
            {"role": it["role"], "content": it["parts"]} for it in [system, *body["contents"]] if it["parts"]
        ],
    }


def _gemini(response_id, model, reply, usage):
    return {
        "responseId": response_id,
        "modelVersion": model,
        "candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": [{"text": reply}]}}],
        "usageMetadata": {
            "promptTokenCount": usage.input_tokens,
            **({"cachedContentTokenCount": usage.read_tokens} if usage.read_tokens else {}),
            "candidatesTokenCount": usage.output_tokens,
            "totalTokenCount": usage.input_tokens + usage.output_tokens,
        },
    }


def _converse(response_id, model, reply, usage):
    writes = {"1h": usage.long_write_tokens, "5m": usage.write_tokens - usage.long_write_tokens}
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": reply}]}},
        "stopReason": "end_turn",
        "metrics": {"latencyMs": 900},
        "usage": {
            "inputTokens": usage.uncached_tokens,
            "cacheReadInputTokens": usage.read_tokens,
            "cacheWriteInputTokens": usage.write_tokens,
            "cacheDetails": [{"ttl": ttl, "inputTokens": count} for ttl, count in writes.items() if count],
            "outputTokens": usage.output_tokens,
            "totalTokens": usage.input_tokens + usage.output_tokens,
        },
    }


def _chat(response_id, model, reply, usage):
    writes = {} if model in AUTOMATIC else {"cache_write_tokens": usage.write_tokens}
    return {
        "id": response_id,
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [
            {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": reply}}
        ],
        "usage": {
            "prompt_tokens": usage.input_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.read_tokens, **writes},
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
        },
    }
