"""Drafts in usage and in the metrics."""

from tests.server.serving import EXPECTED


def test_usage_and_metrics_count_the_drafts_of_each_requests_width(serve):
    server = serve(model="sample", env={"CULET_DRAFT_ADAPT": "0"})
    case = EXPECTED["off_topic"]
    counts = {}
    for width in (0, 1, 16):
        reply = server.chat([{"role": "user", "content": case["prompt"]}], draft_width=width)
        assert reply["choices"][0]["message"]["content"] == case["answer"]
        details = reply["usage"]["completion_tokens_details"]
        counts[width] = details["accepted_prediction_tokens"], details["rejected_prediction_tokens"]
    assert counts[0] == (0, 0)
    assert 0 < counts[1][0] <= reply["usage"]["completion_tokens"] / 2 < counts[16][0]
    assert counts[16][1] > 0

    metrics = server.metrics()
    assert metrics["culet_accepted_tokens_total"] == sum(right for right, _ in counts.values())
    assert metrics["culet_drafted_tokens_total"] == sum(map(sum, counts.values()))
