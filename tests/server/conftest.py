import functools
import itertools
import json
import shutil

import pytest
import safetensors.numpy

from tests.cli.scripted_model import write_scripted_model
from tests.server.serving import Served
from tools.fixtures import write_fixture


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives a random model's path by its name, writing it the first time."""
    folder = tmp_path_factory.mktemp("served")
    return functools.cache(lambda name="e-tiny-f32": write_fixture(name, folder))


def _serve_until_done(culet, model):
    server = Served(culet.binary, model)
    yield server
    server.stop()


@pytest.fixture(scope="package")
def sample(culet):
    """A server of the trained sample, whose answers mean something."""
    yield from _serve_until_done(culet, "sample")


@pytest.fixture(scope="package")
def noise(culet, tiny):
    """A server of random weights, which sees and hears. Its window is 24."""
    yield from _serve_until_done(culet, tiny("e-media-f32"))


@pytest.fixture
def serve(culet, tiny):
    """Starts a server of the test's own."""
    servers = []

    def start(*options, model=None, env=None):
        servers.append(Served(culet.binary, model or tiny(), *options, env=env))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def scripted(tiny, tmp_path):
    """Writes a model that answers with the given tokens: markers, or any text."""
    numbers = itertools.count()

    def write(*texts, hears=False):
        base = tiny("e-media-f32") if hears else tiny()
        source = shutil.copytree(base, tmp_path / f"source-{next(numbers)}")
        tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
        vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
        pieces = [text.replace(" ", "▁") for text in texts]
        for piece in pieces:
            if piece not in vocabulary:  # No merge builds on the last one.
                vocabulary[piece] = vocabulary.pop("".join(merges.pop()))
        (source / "tokenizer.json").write_text(json.dumps(tokenizer))
        return write_scripted_model(source, pieces, source.with_suffix(".scripted"))

    return write


@pytest.fixture
def saying(serve, scripted):
    """Starts a server of a scripted model."""

    def start(*texts, options=(), hears=False):
        return serve(*options, model=scripted(*texts, hears=hears))

    return start


@pytest.fixture
def poisoned(serve, tiny, tmp_path):
    """A server whose model turns token 7, which is the byte 7, into NaN."""
    model = shutil.copytree(tiny(), tmp_path / "poisoned")
    tensors = safetensors.numpy.load_file(model / "model.safetensors")
    tensors["model.language_model.embed_tokens_per_layer.weight"][7] = float("nan")
    safetensors.numpy.save_file(tensors, model / "model.safetensors")
    return serve("--precision", "exact", model=model)
