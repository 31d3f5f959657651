"""Repositories with the file names that their publishers use."""

import pytest

from tests.hub.repositories import named

DRAFTER_FILES = named("config.json", "model.safetensors")
PLAIN_DRAFTER = "google/gemma-4-{}-it-assistant"
QAT_DRAFTER = "google/gemma-4-{}-it-qat-q4_0-unquantized-assistant"


def publish_ggml_org(hub, size):
    """What the scripts in github.com/ggml-org/convert upload."""
    stem = f"gemma-4-{size}-it"
    kinds = {"": "BF16 Q8_0 Q4_0", "mtp-": "BF16 Q8_0 Q4_0", "mmproj-": "BF16 Q8_0"}
    if size in ("26B-A4B", "31B"):
        kinds["dflash-"] = "BF16 Q8_0"
    files = (f"{kind}{stem}-{q}.gguf" for kind, types in kinds.items() for q in types.split())
    return hub.publish(f"ggml-org/{stem}-GGUF", named("README.md", *files)).name


def publish_drafters(hub, size):
    for drafter in (PLAIN_DRAFTER, QAT_DRAFTER):
        hub.publish(drafter.format(size), DRAFTER_FILES)


def repository_of(snapshot):
    return snapshot.parents[1].name.removeprefix("models--").replace("--", "/")


@pytest.mark.parametrize("size", ["E2B", "E4B", "12B", "26B-A4B", "31B"])
def test_each_of_ggml_orgs_files_comes_with_the_drafter_of_its_weights(hub, fetch, size):
    name = publish_ggml_org(hub, size)
    publish_drafters(hub, size)
    for suffix, quant, drafter in [
        ("", "Q4_0", QAT_DRAFTER),
        (":Q4_0", "Q4_0", QAT_DRAFTER),
        (":Q8_0", "Q8_0", PLAIN_DRAFTER),
        (":BF16", "BF16", PLAIN_DRAFTER),
    ]:
        assert fetch(name + suffix).name == f"gemma-4-{size}-it-{quant}.gguf"
        assert repository_of(fetch(name + suffix, "--its-drafter")) == drafter.format(size)


def test_the_drafter_beside_a_model_is_the_one_of_googles_design(hub, fetch):
    name = publish_ggml_org(hub, "31B")
    assert fetch(name, "--drafter").name == "mtp-gemma-4-31B-it-Q8_0.gguf"
    hub.publish("org/m-draft", named("m-DFlash-Q8_0.gguf", "mmproj-Q8_0.gguf"))
    assert "no drafter of Google's design" in fetch.error("org/m-draft", "--drafter")


def test_unsloths_qat_repository_works_bare(hub, fetch):
    name, model = "unsloth/gemma-4-E2B-it-qat-GGUF", "gemma-4-E2B-it-qat-UD-Q4_K_XL.gguf"
    beside = named(
        "gemma-4-E2B-it-qat-UD-Q2_K_XL.gguf",
        "mtp-gemma-4-E2B-it.gguf",
        "MTP/gemma-4-E2B-it-Q4_0-MTP.gguf",
        "mmproj-BF16.gguf",
        "mmproj-F16.gguf",
    )
    hub.publish(name, named(model) | beside)
    publish_drafters(hub, "E2B")
    assert fetch(name).name == model
    assert repository_of(fetch(name, "--its-drafter")) == QAT_DRAFTER.format("E2B")


@pytest.mark.parametrize(
    ("file", "drafter"), [("m-Q4_0.gguf", PLAIN_DRAFTER), ("m-QAT-Q4_0.gguf", QAT_DRAFTER)]
)
def test_another_publishers_file_is_qat_only_if_it_says_so(hub, fetch, file, drafter):
    name = hub.publish("unsloth/gemma-4-E2B-it-GGUF", named(file)).name
    publish_drafters(hub, "E2B")
    assert repository_of(fetch(name, "--its-drafter")) == drafter.format("E2B")


def test_the_advice_on_a_missing_drafter_fetches_that_drafter(hub, fetch):
    assert fetch(publish_ggml_org(hub, "12B") + ":Q8_0", "--its-drafter").name == "none"
    advised = fetch.stderr.partition("'culet pull ")[2].partition("'")[0]
    publish_drafters(hub, "12B")
    drafter = fetch(advised, "--its-drafter", "--refresh")
    assert repository_of(drafter) == PLAIN_DRAFTER.format("12B")
