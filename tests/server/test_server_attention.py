"""Split attention's fallback says why, in the metrics and in `generate --json`."""

from tools.fixtures import FIXTURES
from tools.fixtures.geometry import Geometry

REASON = "too many query heads share a KV head"
CROWDED = Geometry("gemma4", pattern="SG", heads=100, kv_heads=1)
REQUEST = ("--raw", "-p", "a", "--ignore-eos", "-n", 4)


def test_a_fallback_gives_its_reason(culet, serve, tmp_path):
    model = FIXTURES["e-tiny-f32"].container.write("crowded", CROWDED, tmp_path)
    counters = culet.json("generate", "-m", model, *REQUEST)["counters"]
    assert counters["split_attention_fallbacks"] == 2 * 3
    assert counters["split_attention_fallback_reason"] == REASON

    server = serve(model=model)
    server.complete([77] * 5, 4)
    server.wait_for_metric(f'culet_split_attention_fallback_info{{reason="{REASON}"}}', 1)


def test_without_a_fallback_there_is_no_reason(culet, tiny, noise):
    counters = culet.json("generate", "-m", tiny(), *REQUEST)["counters"]
    assert counters["split_attention_fallback_reason"] is None
    noise.complete([77] * 5, 4, cache_salt="attention")
    assert not any("fallback_info" in name for name in noise.metrics())
