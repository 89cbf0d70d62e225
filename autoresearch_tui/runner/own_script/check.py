"""The user's --check: a command that a commit must pass before it is measured."""

import re
import threading

from msgspec.structs import replace

from ...campaign.values import Result
from ...process.launch import Launch, Process
from ...text import one_line
from ..base import Job, RunListener
from ..devices import DeviceSlot
from ..diagnose import check_disk
from ..limits import FACTOR, SLACK, TimeLimits
from ..monitor import RunFailed, RunMonitor
from ..output.crashes import excerpt

FIRST_LIMIT = 1800.0  # seconds, until a check has passed and shown how long it takes
KEPT_OUTPUT = 2**20  # bytes

# As pytest, unittest, go, cargo and jest report one.
_FAILED_TEST = re.compile(
    r"^(?:FAILED \S+::|FAIL: \w+ \(|--- FAIL: |test result: FAILED|Tests: +\d+ failed).*", re.MULTILINE
)
_IN_TEST_FILE = re.compile(r'^  File "(?:.*/)?(?:tests?|test_\w+|\w+_test)\.py"', re.MULTILINE)


def run_check(
    job: Job, slot: DeviceSlot, launch: Launch, listener: RunListener, cancel: threading.Event
) -> Result:
    """A Result with no cause is a pass. Only a failure's output goes to the run's log."""
    allowed = FIRST_LIMIT if job.check_seconds is None else FACTOR * job.check_seconds + SLACK
    monitor, output = RunMonitor(job, slot, TimeLimits(checking=allowed), listener, cancel), bytearray()

    def printed(data: bytes) -> None:
        output[:] = (output + data)[-KEPT_OUTPUT:]

    monitor.enter("checking")
    try:
        with Process(launch, printed) as process:
            status = monitor.follow(process)
        if status == 0:
            return Result(seconds=round(monitor.now(), 3))
        detail = _telling_line(excerpt(bytes(output))) or f"It exited with status {status}."
    except RunFailed as ended:
        detail = f"It did not finish in {monitor.now():.0f} s." if ended.cause == "timeout" else ended.detail
    check_disk(job, tail := bytes(output))
    listener.output(tail)
    return Result(cause="failed check", detail=detail, excerpt=excerpt(tail), seconds=round(monitor.now(), 3))


def _telling_line(output: str) -> str:
    failed = _FAILED_TEST.search(output)
    return one_line(failed[0] if failed else output.rpartition("\n")[2], 300)


def with_advice(result: Result) -> Result:
    """For a run that a test within --train-command brought down."""
    if not (result.cause and (_FAILED_TEST.search(result.excerpt) or _IN_TEST_FILE.search(result.excerpt))):
        return result
    advice = "A test failed. Tests belong in --check, which is not timed and is no crash."
    return replace(result, detail=f"{one_line(result.detail, 300).rstrip('.')}. {advice}")
