import pytest
from msgspec.structs import replace

from autoresearch_tui.campaign.events import Prepared
from autoresearch_tui.supervisor.health import SUSPICIOUS, clock_change, is_suspect
from benchmarks.simulated_night import Truth
from tests.judge.scripted import CRASH, Scripted, night_with_noise, result


def test_only_a_crash_within_the_latest_series_puts_its_worker_in_doubt():
    night = night_with_noise()
    earlier = night.open(Truth(1.0))
    night.step(earlier, CRASH, worker=0)
    night.idea(truth=2.0)
    series = [night.idea(CRASH) for _ in range(SUSPICIOUS)]
    assert is_suspect(night.state, series[-1], night.state.best)
    assert not is_suspect(night.state, earlier, night.state.best)


@pytest.mark.parametrize(("steps", "wall_clock"), [((950, 953, 948), True), ((950, 890, 930), False)])
def test_a_gpu_keeps_the_wall_clock_until_it_proves_unsteady(steps, wall_clock):
    night = Scripted()
    night.tell(Prepared(replace(night.state.conditions, device_kind="cuda", reference_seconds=0.01)))
    best = night.idea(result(1.0, steps=steps[0]))
    for count in steps[1:]:
        night.repeat(best, result(1.0, steps=count))
        night.tell(*clock_change(night.state))
    assert night.state.conditions.wall_clock == night.state.is_measured(best) == wall_clock
