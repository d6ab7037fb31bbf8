"""Which provider answers at a host, and in which region."""

import re
from functools import lru_cache

_REGION = r"(?P<region>[a-z0-9-]+)"
_HOSTS = {
    r"api\.anthropic\.com|claude\.googleapis\.com": "anthropic",
    rf"aws-external-anthropic\.{_REGION}\.api\.aws": "anthropic",
    r"(?:(?:mtls|(?:mtls-)?(?P<region>[a-z]+))\.)?api\.openai\.com": "openai",
    r".+\.(?:(?:openai|cognitiveservices|services\.ai)\.azure\.(?:com|us)|azure-api\.net)": "azure.ai.openai",
    rf"{_REGION}\.api\.cognitive\.microsoft\.com": "azure.ai.openai",
    r".+\.(?:models|inference)\.ai\.azure\.com": "azure.ai.inference",
    rf"(?:.+\.)?bedrock-(?:runtime|mantle)(?:-fips)?\.{_REGION}\.(?:(?:vpce\.)?amazonaws\.com|api\.aws)": (
        "aws.bedrock"
    ),
    r"generativelanguage\.(?:mtls\.)?googleapis\.com": "gcp.gemini",
    rf"(?:{_REGION}-)?aiplatform\.(?:mtls\.)?googleapis\.com": "gcp.vertex_ai",
    rf"aiplatform\.{_REGION}\.rep\.(?:mtls\.)?googleapis\.com": "gcp.vertex_ai",
    r"api\.deepseek\.com": "deepseek",
    r"(?:.+\.)?openrouter\.ai": "openrouter",
    rf"(?:{_REGION}\.)?api\.x\.ai": "x_ai",
    r"api\.groq\.com": "groq",
    r"(?:api|codestral)\.mistral\.ai": "mistral_ai",
    r"api\.moonshot\.(?:ai|cn)": "moonshotai",
    r"dashscope[a-z0-9-]*\.aliyuncs\.com": "dashscope",
    r"api\.z\.ai": "zai",
    r"open\.bigmodel\.cn": "zhipuai",
    r"api\.minimaxi?\.(?:com|io)": "minimax",
    r"api\.cerebras\.ai": "cerebras",
    r"api\.fireworks\.ai": "fireworks",
    r"api\.together\.(?:xyz|ai)": "together",
    r"api\.perplexity\.ai": "perplexity",
    r"api\.cohere\.(?:ai|com)": "cohere",
    r"api\.novita\.ai": "novita",
    r"inference\.baseten\.co": "baseten",
}


@lru_cache(maxsize=256)
def provider_at(host: str) -> tuple[str | None, str | None]:
    """The provider and the region. Both are None for a gateway or a server of the user's own."""
    for pattern, provider in _HOSTS.items():
        if found := re.fullmatch(pattern, host):
            return provider, found.groupdict().get("region")
    return None, None
