"""The agent itself: a fresh, bounded conversation for each idea."""

import asyncio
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
from .dialogue import Dialogue, ModelReply
from .endpoint import Cut, Endpoint, Failed, Overflow, Unsupported, bad_key, endpoint_for, fault_for
from .tools import INSTRUCTIONS, Toolbox, schemas

DEFAULT_MODEL = "gpt-6.2-sol"
TURNS = 30  # replies for one idea
NUDGES = 2  # replies that may call no tool
MISUSES = 6  # calls that may be malformed or miss
RETRIES = 2  # of one request, and of a conversation that overflowed
FIRST_PAUSE = 0.5  # seconds before a retry; it doubles
SILENCE = 300.0  # seconds without a byte, after which a request counts as hung
PATIENCE = 5.0  # seconds of a rate limit to sit out, rather than hand the device to the tuner
PATIENCE_MID_IDEA = 60.0  # more, since the conversation so far is paid for
SHORT_HISTORY = 12  # lines of what was tried, after an overflow; the user's messages stay whole
SPARING = "\nYour context is small: read as little as you can."


class Unreachable(UserError):
    pass


class OpenAIAgent:
    def __init__(self, settings: Settings) -> None:
        self._endpoint = endpoint_for(settings)
        self._model = settings.model or (DEFAULT_MODEL if self._endpoint.responses else "")
        self._answered = threading.Event()  # the server has answered this model, at some time

    @property
    def thinks_ahead(self) -> bool:
        return not self._endpoint.local  # a model on this machine would slow the run being measured

    def check(self) -> None:
        endpoint = self._endpoint
        if endpoint.responses and not endpoint.key:
            raise UserError(f"--agent openai needs a key in {endpoint.key_name}, or a server in --base-url.")
        if not (endpoint.key.isascii() and endpoint.key.isprintable()):
            raise UserError(f"{endpoint.key_name} holds characters that no key has. Copy the key again.")
        served = asyncio.run(_served_models(endpoint))
        if not self._model and len(served) != 1:
            choice = f", for example {one_line(', '.join(served[:3]))}" if served else ""
            raise UsageError(f"Name the model at {endpoint.name} with --model{choice}.")
        self._model = self._model or served[0]
        if endpoint.name == "OpenAI" and served and self._model not in served:
            raise UsageError(f"This key has no model {self._model!r}. {nearest(self._model, served)}")

    def propose(self, task: Task) -> Proposal:
        if not self._model:
            try:
                self.check()
            except Unreachable as problem:
                raise Unavailable(str(problem)) from None
            except UserError as problem:
                raise Broken(str(problem)) from None
        transcript = TranscriptWriter(task.transcript)
        return run_with_transcript(task, transcript, self._think(task, transcript))

    async def _think(self, task: Task, transcript: TranscriptWriter) -> Proposal:
        async with _client(self._endpoint, SILENCE) as client:
            dialogue = self._dialogue(task, client)
            return await _Idea(task, transcript, self._endpoint, dialogue, self._answered).think()

    def _dialogue(self, task: Task, client: openai.AsyncOpenAI) -> Dialogue:
        if not self._endpoint.responses:
            return chat.Chat(client, self._model, schemas(), chat.optional_parameters())
        cache_key = hashlib.sha256(bytes(task.campaign.folder.path)).hexdigest()[:32]
        return responses.Responses(client, self._model, schemas(), responses.optional_parameters(cache_key))


class _Idea:
    def __init__(
        self,
        task: Task,
        transcript: TranscriptWriter,
        endpoint: Endpoint,
        dialogue: Dialogue,
        answered: threading.Event,
    ) -> None:
        self._task, self._transcript, self._endpoint, self._dialogue = task, transcript, endpoint, dialogue
        self._meter, self._messages, self._answered = Meter(task), MessageFeed(task), answered
        self._patience = PATIENCE if task.repair is None else PATIENCE_MID_IDEA

    async def think(self) -> Proposal:
        overflows = 0
        while True:
            try:
                return await self._converse(overflows)
            except Overflow as fault:
                overflows += 1
                if overflows > RETRIES:
                    raise NoProposal(str(fault)) from None
                self._transcript.add("fault", f"{fault} Starting the idea again, with less.")

    async def _converse(self, overflows: int) -> Proposal:
        self._meter.check()
        history_lines = SHORT_HISTORY // overflows if overflows else None
        prompt = build_prompt(self._task, self._messages, history_lines)
        self._dialogue.start(f"{prompt.stable}\n{INSTRUCTIONS}", prompt.changing + SPARING * bool(overflows))
        toolbox, idle = Toolbox(self._task, self._transcript), 0
        for _ in range(TURNS):
            calls = (await self._reply()).calls
            for call, answer in zip(calls, toolbox.use(calls), strict=True):
                self._dialogue.answer(call, answer)
            self._transcript.flush()
            if messages := self._messages.new_messages():
                again = "\nThis came before your submission could run. Heed it, and submit again."
                self._dialogue.tell(messages + again * bool(toolbox.proposal))
            elif toolbox.proposal:
                return toolbox.proposal
            elif toolbox.misuses > MISUSES:
                raise NoProposal(f"The model misused its tools {toolbox.misuses} times.")
            elif not calls:
                toolbox.check_for_surrender()
                idle += 1
                if idle > NUDGES:
                    raise NoProposal("The model only talks, and submits nothing. Does it support tool calls?")
                self._dialogue.tell("Nothing runs until you call `edit` and then `submit`. Do that now.")
        raise NoProposal(f"The model submitted nothing in {TURNS} replies.")

    async def _reply(self) -> ModelReply:
        retries = 0
        while True:
            try:
                return await self._request()
            except Unsupported as fault:
                if not self._dialogue.give_up(fault.about):
                    raise self._refusal(fault) from None
            except (Cut, Unavailable) as fault:
                await self._pause(fault, retries)
                retries += 1

    def _refusal(self, fault: Unsupported) -> Fault:
        """Once a server has answered, a refusal may pass: a tunnel that is down says 404, a router 400."""
        return NoProposal(str(fault)) if self._answered.is_set() else Broken(str(fault))

    async def _pause(self, fault: Cut | Unavailable, retries: int) -> None:
        until = fault.until if isinstance(fault, Unavailable) else None
        seconds = until - time.time() if until else FIRST_PAUSE * 2**retries
        if retries >= RETRIES or seconds > self._patience:
            raise fault if isinstance(fault, Unavailable) else NoProposal(str(fault))
        self._transcript.add(
            "fault", f"{str(fault).removesuffix('.')}. Asking again in {max(1, seconds):.0f} s."
        )
        await asyncio.sleep(seconds)

    async def _request(self) -> ModelReply:
        self._meter.check()
        reply, sent, whole = ModelReply(self._transcript), self._dialogue.size, False
        try:
            await self._dialogue.ask(reply)
            whole, self._patience = True, PATIENCE_MID_IDEA
            self._answered.set()
            return reply
        except (openai.APIError, Failed) as error:
            raise _fault(self._endpoint, error, begun=bool(reply.received)) from None
        except (ValueError, LookupError, TypeError, AttributeError):  # the SDK checks no shapes
            raise Cut(f"{self._endpoint.name} sent a reply that cannot be read.") from None
        finally:
            if reply.tokens or reply.received or whole:
                tokens = reply.tokens or Tokens.estimated(sent, reply.received)
                self._meter.charge(tokens, self._dialogue.model, self._endpoint.url)


def _fault(endpoint: Endpoint, error: openai.APIError | Failed, begun: bool) -> Fault:
    if isinstance(error, openai.APIStatusError):
        return fault_for(endpoint, error.status_code, error.body, error.response.headers)
    if isinstance(error, openai.APITimeoutError):
        return Unavailable(f"{endpoint.name} does not answer.")
    if isinstance(error, openai.APIConnectionError):
        return Cut("The reply ended early.") if begun else Unavailable(f"{endpoint.name} cannot be reached.")
    return fault_for(endpoint, None, error.body, {})


def _client(endpoint: Endpoint, silence: float) -> openai.AsyncOpenAI:
    """It never retries by itself: we do, in sight of the user."""
    private = () if endpoint.responses else ("OpenAI-Organization", "OpenAI-Project")
    return openai.AsyncOpenAI(
        base_url=endpoint.url,
        api_key=endpoint.key or "none",
        max_retries=0,
        timeout=openai.Timeout(silence, connect=15),
        default_headers=dict.fromkeys(private, openai.omit),  # type: ignore[arg-type]
    )


async def _served_models(endpoint: Endpoint) -> list[str]:
    """Empty where the server is busy or has no list; neither is a reason not to start."""
    try:
        async with _client(endpoint, 20) as client:
            return [redact(model.id) for model in (await client.models.list()).data]
    except openai.AuthenticationError as error:
        if "scope" not in error.message:  # a restricted key may not list models, and still use them
            raise UserError(bad_key(endpoint)) from None
    except openai.APIConnectionError:
        raise Unreachable(f"{endpoint.name} cannot be reached. Check the address and the server.") from None
    except (openai.APIError, ValueError, TypeError, AttributeError):
        pass
    return []
