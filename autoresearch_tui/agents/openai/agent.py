"""The agent for OpenAI's API. It has a fresh, bounded conversation for each idea."""

import asyncio
import contextlib
import hashlib
import threading
import time

import openai

from ...campaign.settings import Settings, nearest
from ...errors import UsageError, UserError
from ...redact import redact
from ...text import one_line
from ..base import Broken, Fault, NoProposal, Proposal, Task, Unavailable
from ..meter import Meter, Tokens
from ..prompt import MessageFeed, build_prompt
from ..transcript import TranscriptWriter, run_with_transcript
from . import chat, responses
from .dialogue import Dialogue, Json, ModelReply
from .endpoint import (
    ContextOverflow,
    Endpoint,
    IncompleteReply,
    NeedsResponses,
    StreamError,
    Unsupported,
    endpoint_for,
    fault_for,
)
from .local_server import LocalServer
from .tools import ApiToolbox

DEFAULT_MODEL = "gpt-6.2-sol"
MAX_REPLIES = 30  # for one idea
MAX_IDLE_REPLIES = 2  # replies that call no tool
MAX_INVALID_CALLS = 6  # tool calls that are malformed, or edit text that is not there
RETRIES = 2  # of one request, and of a conversation that overflowed
FIRST_PAUSE = 0.5  # seconds before a retry; it doubles
SILENCE_SECONDS = 300.0  # after so long without a byte, a request counts as hung
CHECK_SECONDS = 20.0  # likewise, for the check
MAX_WAIT = 5.0  # seconds of a rate limit to wait out, before the tuner takes over
MAX_WAIT_ONCE_BEGUN = 60.0  # more, since the conversation so far is paid for
SHORT_HISTORY = 12  # lines of what was tried, after an overflow; the user's messages stay whole
MOST_CHARACTERS_PER_TOKEN = 6  # code has about 4, so with more the server has dropped part of the prompt
READ_LESS = "\nYour context is small: read as little as you can."


class Unreachable(UserError):
    """The check could not connect. During a campaign that is an outage, not a broken agent."""


class OpenAIAgent:
    def __init__(self, settings: Settings) -> None:
        self._endpoint = endpoint_for(settings)
        self._model = settings.model or (DEFAULT_MODEL if self._endpoint.responses else "")
        self._responses = self._endpoint.responses  # another server gets that API once it asks for it
        self._answered = threading.Event()  # the server has answered this model, at some time
        self._server = LocalServer(self._endpoint.port) if self._endpoint.local else None

    @property
    def thinks_ahead(self) -> bool:
        return not (self._server and self._server.shares_device)  # or it would slow the run being measured

    def check(self) -> None:
        endpoint = self._endpoint
        if endpoint.responses and not endpoint.key:
            raise UserError(f"--agent openai needs a key in {endpoint.key_name}, or a server in --base-url.")
        if not (endpoint.key.isascii() and endpoint.key.isprintable()):
            raise UserError(
                f"{endpoint.key_name} contains characters that cannot be in an API key. Copy it again."
            )
        served = asyncio.run(_served_models(endpoint))
        if not self._model and len(served) != 1:
            choice = f", for example {one_line(', '.join(served[:3]))}"
            unlisted = f": it lists none for the key in {endpoint.key_name}"
            raise UsageError(
                f"Name the model at {endpoint.name} with --model{choice if served else unlisted}."
            )
        self._model = self._model or served[0]
        # A list need not hold aliases or Azure's deployments, and a public one proves nothing about the key.
        if self._model in served and (endpoint.name == "OpenAI" or endpoint.local):
            return
        refusal = asyncio.run(_refusal(endpoint, self._model))
        if isinstance(refusal, Unsupported) and served and self._model not in served:
            raise UsageError(f"{str(refusal).rstrip('.')}. {one_line(nearest(self._model, served), 300)}")
        if isinstance(refusal, Broken):
            raise UserError(str(refusal))

    def propose(self, task: Task) -> Proposal:
        if not self._model:
            try:
                self.check()
            except Unreachable as problem:
                raise Unavailable(str(problem)) from None
            except UserError as problem:
                raise Broken(str(problem)) from None
        writer = TranscriptWriter(task.transcript)
        conversation = _Conversation(task, writer, self._endpoint, self._answered, self._server)
        return run_with_transcript(
            task, writer, self._propose(task, conversation), conversation.toolbox.seconds_spent
        )

    async def _propose(self, task: Task, conversation: "_Conversation") -> Proposal:
        tools = conversation.toolbox.schemas()
        async with _client(self._endpoint, SILENCE_SECONDS) as client:
            try:
                return await conversation.run(self._dialogue(task, client, tools))
            except NeedsResponses:
                self._responses = True
                return await conversation.run(self._dialogue(task, client, tools))

    def _dialogue(self, task: Task, client: openai.AsyncOpenAI, tools: list[Json]) -> Dialogue:
        if not self._responses:
            return chat.Chat(client, self._model, tools, chat.optional_parameters(self._model))
        cache_key = hashlib.sha256(bytes(task.campaign.folder.path)).hexdigest()[:32]
        return responses.Responses(client, self._model, tools, responses.optional_parameters(cache_key))


class _Conversation:
    """One task: requests and tool calls until the model submits an edit, with every retry."""

    _dialogue: Dialogue

    def __init__(
        self,
        task: Task,
        writer: TranscriptWriter,
        endpoint: Endpoint,
        answered: threading.Event,
        server: LocalServer | None,
    ) -> None:
        self._task, self._writer, self._endpoint, self._server = task, writer, endpoint, server
        self._meter, self._feed, self._answered = Meter(task), MessageFeed(task), answered
        self.toolbox = ApiToolbox(task, writer, self._feed)
        self._max_wait = MAX_WAIT if task.repair is None else MAX_WAIT_ONCE_BEGUN
        self._first_request: tuple[int, int] | None = None  # the characters sent, and the tokens read

    async def run(self, dialogue: Dialogue) -> Proposal:
        self._dialogue, overflows = dialogue, 0
        while True:
            try:
                return await self._attempt(overflows)
            except ContextOverflow as fault:
                overflows += 1
                if overflows > RETRIES:
                    raise NoProposal(str(fault)) from None
                self._writer.add("fault", f"{fault} Starting again with a shorter prompt.")
            except NoProposal:
                self._check_prompt_was_read()
                raise

    def _check_prompt_was_read(self) -> None:
        """Only after a failure, since some servers leave cached tokens out of their count."""
        sent, read = self._first_request or (0, 0)
        if 0 < read < sent / MOST_CHARACTERS_PER_TOKEN:
            raise Broken(
                f"{self._endpoint.name} read only {read:,} tokens of a prompt of {sent:,} characters, so its "
                "context is too small. For Ollama, restart the server with OLLAMA_CONTEXT_LENGTH=32768."
            )

    async def _attempt(self, overflows: int) -> Proposal:
        self._meter.check()
        history_lines = SHORT_HISTORY // overflows if overflows else None
        toolbox = self.toolbox
        toolbox.start_over()
        prompt = build_prompt(toolbox.task_so_far(), self._feed, history_lines)
        request = prompt.changing + READ_LESS if overflows else prompt.changing
        self._dialogue.start(f"{prompt.stable}\n{toolbox.instructions()}", request)
        replies = idle = 0
        while replies < MAX_REPLIES:
            calls, queued = (await self._reply()).calls, len(toolbox.queued)
            for call, answer in zip(calls, await toolbox.use(calls), strict=True):
                self._dialogue.answer(call, answer)
            self._writer.flush()
            replies = replies + 1 if len(toolbox.queued) == queued else 0
            if messages := self._feed.new_messages():
                again = "\nThis came before your submission could run. Heed it, and submit again."
                self._dialogue.tell(messages + again if toolbox.proposal else messages)
            elif toolbox.proposal:
                return toolbox.proposal
            elif toolbox.invalid_calls > MAX_INVALID_CALLS:
                raise NoProposal(f"The model made {toolbox.invalid_calls} invalid tool calls.")
            elif not calls:
                toolbox.end_if_unedited()
                idle += 1
                if idle > MAX_IDLE_REPLIES:
                    raise NoProposal(
                        f"The model called no tool in {idle} replies. Does it support tool calls?"
                    )
                self._dialogue.tell("Nothing runs until you call `edit` and then `submit`. Do that now.")
        raise NoProposal(f"The model submitted nothing in {MAX_REPLIES} replies.")

    async def _reply(self) -> ModelReply:
        retries = 0
        while True:
            try:
                return await self._request()
            except Unsupported as fault:
                if not self._dialogue.drop_parameter(fault.about):
                    raise self._fault_for_refusal(fault) from None
            except (IncompleteReply, Unavailable) as fault:
                await self._pause(fault, retries)
                retries += 1

    def _fault_for_refusal(self, fault: Unsupported) -> Fault:
        """After a first answer, a refusal may be temporary: a dead tunnel says 404, a router 400."""
        return NoProposal(str(fault)) if self._answered.is_set() else Broken(str(fault))

    async def _pause(self, fault: IncompleteReply | Unavailable, retries: int) -> None:
        until = fault.until if isinstance(fault, Unavailable) else None
        seconds = until - time.time() if until else FIRST_PAUSE * 2**retries
        if retries >= RETRIES or seconds > self._max_wait:
            raise fault if isinstance(fault, Unavailable) else NoProposal(str(fault))
        self._writer.add("fault", f"{str(fault).removesuffix('.')}. Asking again in {max(1, seconds):.0f} s.")
        await asyncio.sleep(seconds)

    async def _request(self) -> ModelReply:
        self._meter.check()
        reply, sent, complete = ModelReply(self._writer), self._dialogue.size, False
        try:
            async with self._server.watching(self._task) if self._server else contextlib.nullcontext():
                await self._dialogue.ask(reply)
            complete, self._max_wait = True, MAX_WAIT_ONCE_BEGUN
            self._answered.set()
            self._first_request = self._first_request or (sent, reply.tokens.input if reply.tokens else 0)
            return reply
        except (openai.APIError, StreamError) as error:
            raise _fault(self._endpoint, error, begun=bool(reply.received)) from None
        except (ValueError, LookupError, TypeError, AttributeError):  # the SDK checks no shapes
            raise IncompleteReply(f"{self._endpoint.name} sent a reply that cannot be read.") from None
        finally:
            if reply.tokens or reply.received or complete:
                tokens = reply.tokens or Tokens.estimated(sent, reply.received)
                self._meter.charge(tokens, self._dialogue.model, self._endpoint.url)


def _fault(endpoint: Endpoint, error: openai.APIError | StreamError, begun: bool) -> Fault:
    if isinstance(error, openai.APIStatusError):
        return fault_for(endpoint, error.status_code, error.body, error.response.headers)
    if isinstance(error, openai.APITimeoutError):
        return Unavailable(f"{endpoint.name} does not answer.")
    if isinstance(error, openai.APIConnectionError):
        return (
            IncompleteReply("The reply ended early.")
            if begun
            else Unavailable(f"{endpoint.name} cannot be reached.")
        )
    return fault_for(endpoint, None, error.body, {})


def _client(endpoint: Endpoint, timeout: float) -> openai.AsyncOpenAI:
    """It never retries by itself: we do, and note each retry in the transcript."""
    private = () if endpoint.responses else ("OpenAI-Organization", "OpenAI-Project")
    return openai.AsyncOpenAI(
        base_url=endpoint.url,
        api_key=endpoint.key or "none",
        max_retries=0,
        timeout=openai.Timeout(timeout, connect=15),
        default_headers=dict.fromkeys(private, openai.omit),  # type: ignore[arg-type]
    )


async def _served_models(endpoint: Endpoint) -> list[str]:
    """Empty where the server is busy, has no list, or shows none to this key."""
    try:
        async with _client(endpoint, CHECK_SECONDS) as client:
            return [redact(model.id) for model in (await client.models.list()).data]
    except openai.APIConnectionError:
        raise Unreachable(f"{endpoint.name} cannot be reached. Check the address and the server.") from None
    except (openai.APIError, ValueError, TypeError, AttributeError):
        return []


async def _refusal(endpoint: Endpoint, model: str) -> Fault | None:
    """What the server says to a request of a few tokens. The reply is not read."""
    prompt = "Say OK."
    try:
        async with _client(endpoint, CHECK_SECONDS) as client:
            if endpoint.responses:
                await client.responses.create(model=model, input=prompt, store=False, stream=True)
            else:
                await client.chat.completions.create(
                    model=model, messages=[{"role": "user", "content": prompt}], stream=True
                )
    except openai.APIError as error:
        return _fault(endpoint, error, begun=False)
    return None
