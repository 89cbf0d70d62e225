"""Runs whose worker goes away."""

from tests.supervisor import test_any_order


def test_the_third_loss_of_a_run_is_a_crash():
    campaign = test_any_order.CampaignMachine()
    campaign.begin(workers=1, ask="never")
    try:
        while not (ideas := [number for number in campaign.state.in_flight if number]):
            campaign.finish(0, "score", 1)
        idea = campaign.state.experiments[ideas[0]]
        campaign.finish(0, "lost", 2)
        assert idea.running
        campaign.finish(0, "lost", 1)
        assert idea.status == "crashed" and "lost 3 times" in idea.runs[-1].result.detail
    finally:
        campaign.teardown()
