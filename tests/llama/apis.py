"""The server's three endpoints: the body that each takes, and how its official SDK sends it."""

from typing import NamedTuple

import anthropic
import openai

from tests.llama.server import MODEL_NAME

OUTPUT_TOKENS = 2


class Prompt(NamedTuple):
    system: str
    # The user's and the assistant's texts in turn.
    history: list[str]
    tools: tuple[dict, ...] = ()

    def turns(self):
        return [(("user", "assistant")[at % 2], text) for at, text in enumerate(self.history)]


class Usage(NamedTuple):
    """The server's own counts. The input includes what was read."""

    input_tokens: int
    read_tokens: int


def _message(role, text, kind="text"):
    return {"role": role, "content": [{"type": kind, "text": text}]}


def _tools_field(tools):
    return {"tools": tools} if tools else {}


class Chat:
    path = "/v1/chat/completions"

    def body(self, prompt):
        return {
            "model": MODEL_NAME,
            "max_tokens": OUTPUT_TOKENS,
            "messages": [_message(*turn) for turn in [("system", prompt.system), *prompt.turns()]],
            **_tools_field([{"type": "function", "function": tool} for tool in prompt.tools]),
        }

    def client(self, url):
        return openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)

    def send(self, client, body):
        usage = client.chat.completions.create(**body).usage
        return Usage(usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens)


class Responses(Chat):
    path = "/v1/responses"

    def body(self, prompt):
        items = [
            # The server refuses an assistant's item that has no type.
            {"type": "message"} | _message(role, text, "output_text" if role == "assistant" else "input_text")
            for role, text in [("developer", prompt.system), *prompt.turns()]
        ]
        return {
            "model": MODEL_NAME,
            "max_output_tokens": OUTPUT_TOKENS,
            "input": items,
            **_tools_field([{"type": "function", **tool} for tool in prompt.tools]),
        }

    def send(self, client, body):
        usage = client.responses.create(**body).usage
        return Usage(usage.input_tokens, usage.input_tokens_details.cached_tokens)


class Messages:
    path = "/v1/messages"

    def body(self, prompt):
        tools = [
            {"name": it["name"], "description": it["description"], "input_schema": it["parameters"]}
            for it in prompt.tools
        ]
        return {
            "model": MODEL_NAME,
            "max_tokens": OUTPUT_TOKENS,
            "system": [{"type": "text", "text": prompt.system}],
            "messages": [_message(*turn) for turn in prompt.turns()],
            **_tools_field(tools),
        }

    def client(self, url):
        return anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)

    def send(self, client, body):
        usage = client.messages.create(**body).usage
        return Usage(usage.input_tokens + usage.cache_read_input_tokens, usage.cache_read_input_tokens)


CHAT, RESPONSES, MESSAGES = Chat(), Responses(), Messages()
