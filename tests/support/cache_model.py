"""The sequential model of the providers' caches. It lives in the package because the demo runs on it too.

provider = Provider()
answer = provider.call("https://api.anthropic.com/v1/messages", body, start_s=time.time())
answer.usage.read_tokens, answer.usage.cost_usd, answer.body   # the whole response, in the URL's format
"""

from otel_cache.demo.provider import TERMS, Answer, Provider, Usage
from otel_cache.demo.rendering import tokenize

__all__ = ["TERMS", "Answer", "Provider", "Usage", "tokenize"]
