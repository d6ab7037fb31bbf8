"""A llama.cpp server on loopback, with an empty cache."""

import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from tests.llama.model import CONTEXT_TOKENS, chat_template

# Where tests/llama/install puts them.
FOLDER = Path.home() / ".cache" / "otel-cache-llama"
SERVER = FOLDER / "server" / "bin" / "llama-server"
TOKENIZER = FOLDER / "tokenizer.json"

MODEL_NAME = "tiny"
LISTENING = re.compile(r"listening on (http://127\.0\.0\.1:\d+)\n")
START_LIMIT_S = 120
POLL_S = 0.02


def why_unavailable():
    """None if the server and the tokenizer are both installed."""
    absent = [path.name for path in (SERVER, TOKENIZER) if not path.exists()]
    return f"no {' or '.join(absent)}: run tests/llama/install" if absent else None


@contextmanager
def serving(model_file, *, tools_first=False, options=()):
    """Gives the server's URL. It chooses a free port itself, and logs it once the model is loaded."""
    command = [
        *(
            SERVER,
            "--model",
            model_file,
            "--alias",
            MODEL_NAME,
            "--chat-template",
            chat_template(tools_first),
        ),
        *("--host", "127.0.0.1", "--port", "0", "--offline", "--no-ui"),
        *("--threads", "1", "--ctx-size", str(CONTEXT_TOKENS), *options),
    ]
    one_thread = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with (
        NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=one_thread) as process,
    ):
        try:
            yield _wait_for_url(process, Path(log.name))
        finally:
            process.kill()


def _wait_for_url(process, log):
    deadline = time.monotonic() + START_LIMIT_S
    while process.poll() is None and time.monotonic() < deadline:
        if found := LISTENING.search(log.read_text(errors="replace")):
            return found[1]
        time.sleep(POLL_S)
    raise RuntimeError(f"llama-server did not start:\n{log.read_text(errors='replace')}")
