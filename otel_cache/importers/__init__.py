"""Files and tables to Calls. An importer is a module here that follows `protocol.Importer`."""

# The importers, as `--kind` names them: the module's name, with hyphens. A source goes to the first that
# claims it, so a specific kind stands before a general one. They are names so that start-up loads none.
KINDS = (
    "har",
    "claude-code",
    "codex",
    "gemini-cli",
    "exchange-log",
    "bedrock-log",
    "litellm-log",
    "langfuse-export",
    "otlp-file",
    "usage-report",
    "usage-table",
    "clickhouse-traces",
)
