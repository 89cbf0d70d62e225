from autoresearch_tui.supervisor.health import SUSPICIOUS, is_suspect
from benchmarks.simulated_night import Truth
from tests.judge.scripted import CRASH, night_with_noise


def test_only_a_crash_within_the_latest_series_puts_its_worker_in_doubt():
    night = night_with_noise()
    earlier = night.open(Truth(1.0))
    night.step(earlier, CRASH, worker=0)
    night.idea(truth=2.0)
    series = [night.idea(CRASH) for _ in range(SUSPICIOUS)]
    assert is_suspect(night.state, series[-1], night.state.best)
    assert not is_suspect(night.state, earlier, night.state.best)
