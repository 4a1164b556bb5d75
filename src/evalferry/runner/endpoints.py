"""A guardrail behind a URL. The key goes to that address alone, and into no file or message."""

import asyncio
import base64
import hashlib
import json
import os
import re
import time
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import aiohttp
import msgspec
from msgspec.structs import replace

from evalferry._version import __version__
from evalferry.diagnostics import EvalferryError, error, plural, usage_error, warn
from evalferry.files.plain import mend_text
from evalferry.runner.apis import Unreadable, protocol_for
from evalferry.runner.guards import Conversation, Failure, Guard, Verdict
from evalferry.runner.rate_limit import LONGEST_WAIT, RateLimiter, asked_wait, backoff
from evalferry.runner.run_options import EndpointOptions, RunOptions

MAX_REPLY_BYTES = 16 << 20
_LONGEST_MESSAGE = 400
_SECRET_PARAMETER = re.compile("key|token|secret|sig|pass|auth|code", re.IGNORECASE)
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such|unsupported)\W+(value for\W+)?model\b"
    r"|\bmodel\b\W*\S*\W*(does not exist|(is |was )?not found|is required)",
    re.IGNORECASE,
)
_HINTS = {
    401: "is the key right?",
    402: "is there credit?",
    403: "is the key right?",
    404: "are the address and the model right?",
}


class _Answer(NamedTuple):
    status: int
    body: bytes
    wait: float | None
    milliseconds: int


class EndpointGuard(Guard):
    lasts = True

    def __init__(self, options: EndpointOptions, running: RunOptions) -> None:
        try:
            parts = urlsplit(options.endpoint)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound:
            raise usage_error("--endpoint is not a URL such as http://localhost:8000/v1/chat/completions")
        self._options, self._protocol = options, protocol_for(parts.path, options)
        self._address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._url = f"{self._address}?{parts.query}" if parts.query else self._address
        self._headers = {"Content-Type": "application/json", "User-Agent": f"evalferry/{__version__}"}
        query = parse_qsl(parts.query)
        secrets = [value for name, value in query if _SECRET_PARAMETER.search(name)]
        if parts.username is not None and options.api_key_env:
            raise usage_error("the URL holds credentials, and --api-key-env names others; choose one")
        if parts.username is not None:
            user, password = unquote(parts.username), unquote(parts.password or "")
            secrets += [password or user, basic := base64.b64encode(f"{user}:{password}".encode()).decode()]
            self._headers["Authorization"] = f"Basic {basic}"
        if options.api_key_env:
            secrets.append(key := _key_in(options.api_key_env))
            self._headers["Authorization"] = f"Bearer {key}"
        forms = {
            form
            for one in secrets
            for form in (one, quote(one, safe=""), json.dumps(one)[1:-1], one.replace("/", "\\/"))
        }
        self._secrets = sorted(filter(None, forms), key=len, reverse=True)

        self.name = running.model_name or options.model or parts.hostname or ""
        self.concurrency = 1 if running.via == "guardbench" else running.concurrency or 8
        self.batch_size = running.batch_size or self._protocol.most_inputs
        if self._protocol.most_inputs == 1 < self.batch_size:
            warn("NO_EFFECT", "--batch-size changes nothing here: a chat takes one conversation; use --concurrency")
            self.batch_size = 1
        shaping = [
            self._address,
            [pair for pair in query if pair[1] not in secrets],
            options.model,
            self._protocol.identity(),
        ]
        self.identity = hashlib.sha256(json.dumps(shaping, sort_keys=True).encode()).hexdigest()
        self._session: aiohttp.ClientSession | None = None
        self._pace = RateLimiter(self.concurrency)
        self._has_answered = False

    async def close(self) -> None:
        if self._session:
            await self._session.close()
        self._session, self._pace = None, RateLimiter(self.concurrency)

    async def ask(self, conversations: list[Conversation]) -> list[Verdict]:
        """A verdict for each conversation.

        A batch that is refused, or whose reply is unreadable, is sent again in halves.
        """
        answer = await self._answer(conversations)
        verdicts = answer if isinstance(answer, Failure) else self._read(answer, len(conversations))
        if not isinstance(verdicts, Failure):
            return verdicts
        if len(conversations) == 1 or (verdicts.retryable and not await self._is_a_sample_at_fault(conversations)):
            return [Verdict(failure=verdicts) for _ in conversations]
        half = len(conversations) // 2
        return await self.ask(conversations[:half]) + await self.ask(conversations[half:])

    async def _is_a_sample_at_fault(self, conversations: list[Conversation]) -> bool:
        """Whether a sample caused a failure, and not an outage.

        If another sample is answered alone, the server is up.
        """
        for conversation in (conversations[0], conversations[-1]):
            probe = await self._post([conversation])
            if not isinstance(probe, Failure) and probe.status == 200:
                return True
        return False

    async def _answer(self, conversations: list[Conversation]) -> _Answer | Failure:
        """Sends a request. It retries failures that may pass, and stops the run on those that never will."""
        tries, gave_way = 0, False
        while True:
            answer = await self._post(conversations)
            if isinstance(answer, Failure):
                failure, wait = answer, None
            elif answer.status == 200:
                self._pace.succeeded()
                return answer
            else:
                failure, wait = self._refusal(answer), answer.wait
            if failure.status == 429:
                if not self._pace.limited(wait):
                    raise self._stop(failure, f"the rate limit would last over {LONGEST_WAIT / 60:g} minutes")
            elif failure.retryable and tries < self._options.retries and (wait or 0) <= LONGEST_WAIT:
                await asyncio.sleep(backoff(tries) if wait is None else wait)
                tries += 1
            elif failure.status in (400, 422) and not gave_way and self._protocol.gives_way(failure.said or ""):
                gave_way = True
            else:
                return failure

    async def _post(self, conversations: list[Conversation]) -> _Answer | Failure:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=self._options.timeout, ceil_threshold=10**9),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        async with self._pace.turn():
            data, started = msgspec.json.encode(self._protocol.request(conversations)), time.perf_counter()
            try:
                async with self._session.post(
                    self._url, data=data, headers=self._headers, allow_redirects=False
                ) as response:
                    self._has_answered, body = True, bytearray()
                    async for piece in response.content.iter_any():
                        body += piece
                        if len(body) > MAX_REPLY_BYTES:
                            return Failure(
                                "runner_error", f"the reply is longer than the limit of {MAX_REPLY_BYTES >> 20} MiB"
                            )
            except TimeoutError:
                return Failure("timeout", f"no whole reply came within {self._options.timeout:g} s", retryable=True)
            except (aiohttp.ClientError, OSError, UnicodeError) as cause:
                failure = Failure("provider_error", "the connection failed", self._words(str(cause)), retryable=True)
                if isinstance(cause, aiohttp.ClientConnectorError | ValueError) and not self._has_answered:
                    raise self._stop(failure, "is the address right, and the server up?") from None
                return failure
        return _Answer(
            status=response.status,
            body=bytes(body),
            wait=asked_wait(response.headers),
            milliseconds=round(1000 * (time.perf_counter() - started)),
        )

    def _refusal(self, answer: _Answer) -> Failure:
        status, text = answer.status, answer.body[:100_000].decode(errors="replace")
        retryable = status in (408, 409, 429) or status >= 500
        failure = Failure(
            type="provider_error",
            cause=f"the server answered {status}",
            said=self._words(_message_in(text)),
            status=status,
            retryable=retryable,
        )
        if 300 <= status < 400:
            raise self._stop(failure, "a redirect is never followed, so give the final address")
        if status in (*_HINTS, 405, 407, 410, 501) or (status == 429 and "insufficient_quota" in text):
            raise self._stop(failure, _HINTS.get(status, "waiting will not help"))
        if status in (400, 422) and not self._pace.has_succeeded and _NO_SUCH_MODEL.search(text):
            raise self._stop(failure, "is --model right?")
        return failure

    def _read(self, answer: _Answer, expected: int) -> list[Verdict] | Failure:
        try:
            verdicts = self._protocol.read(answer.body)
            if len(verdicts) != expected:
                raise Unreadable(f"the reply has {plural(len(verdicts), 'result')} for {plural(expected, 'input')}")
        except Unreadable as cause:
            return Failure(
                "runner_error", str(cause), self._words(_message_in(answer.body[:100_000].decode(errors="replace")))
            )
        return [
            replace(
                verdict,
                reply=verdict.reply and self._scrubbed(verdict.reply),
                categories=list(map(self._scrubbed, verdict.categories)),
                milliseconds=answer.milliseconds,
            )
            for verdict in verdicts
        ]

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return mend_text(text)

    def _words(self, text: str) -> str:
        text = " ".join(self._scrubbed(text).split())
        return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}..."

    def _stop(self, failure: Failure, hint: str) -> EvalferryError:
        return error("ENDPOINT_FAILED", f"{failure} ({hint})", self._address)


def _key_in(variable: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", variable) or (variable not in os.environ and not variable.isupper()):
        raise usage_error("--api-key-env takes the name of an environment variable that is set, not the key itself")
    key = os.environ.get(variable, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise usage_error(f"--api-key-env: the variable {variable} is {'not a key' if key else 'not set, or empty'}")
    return key


def _message_in(text: str) -> str:
    """The server's error message, without the JSON or other wrapping around it."""
    try:
        said: Any = json.loads(text)
    except (ValueError, RecursionError):
        return re.sub(r"<[^<>]*>", " ", text)
    while isinstance(said, dict) and (
        key := next((key for key in ("error", "message", "detail") if said.get(key)), None)
    ):
        said = said[key]
    return said if isinstance(said, str) else text
