"""The bounds can fail: each is missed by a model with a planted fault."""

import pytest

from tests.parity.bounds import exact_bound, kl_bound
from tests.parity.faults import unround_the_scale, widen_the_window
from tests.parity.harness import differences, expected, fixtures, mean_kl
from tools.fixtures import FIXTURES, write_fixture
from tools.fixtures.gguf_file import Gguf

pytestmark = pytest.mark.heavy  # The other parity tests take the sanitizers through the same code.


def is_folder(name, fixture):
    return not isinstance(fixture.container, Gguf) and not fixture.container.text_only


def score(runner, model, name, precision, env=None):
    arguments = (expected(name).ids, FIXTURES[name].geometry.vocab, "--precision", precision)
    return runner.score(model, *arguments, env=env)


@pytest.mark.parametrize("name", fixtures(is_folder))
def test_one_more_key_fails_exact_where_it_first_matters(runner, tmp_path, name):
    ours = score(runner, widen_the_window(write_fixture(name, tmp_path)), name, "exact")
    is_over = differences(ours, expected(name).top) > exact_bound(name)
    late = is_over.argmax() - expected(name).window
    # Among a thousand keys, one more may have no weight for the first few rows.
    assert 0 <= late <= (16 if FIXTURES[name].is_wide else 0)


@pytest.mark.parametrize("name", fixtures(lambda name, f: is_folder(name, f) and not f.is_wide))
def test_one_more_key_in_fast_alone_fails_its_bound(runner, tmp_path, usual_isa, name):
    model = write_fixture(name, tmp_path)
    exact = score(runner, model, name, "exact")
    fast = score(runner, widen_the_window(model), name, "fast")
    assert mean_kl(exact, fast) > kl_bound(name, usual_isa)


@pytest.mark.parametrize("name", ["unified-3840-bf16", "gemma3-tiny-bf16"])
def test_an_unrounded_scale_fails_exact_at_the_first_token(runner, tmp_path, name):
    ours = score(runner, unround_the_scale(write_fixture(name, tmp_path)), name, "exact")
    assert differences(ours, expected(name).top)[0] > exact_bound(name)


def test_an_unrounded_scale_in_fast_alone_fails_its_bound(runner, tmp_path):
    """Only where activations stay float32: rounding them to 8 bits moves a model further."""
    name, portable = "gemma3-tiny-bf16", {"CULET_ISA": "portable"}
    model = write_fixture(name, tmp_path)
    exact = score(runner, model, name, "exact", portable)
    fast = score(runner, unround_the_scale(model), name, "fast", portable)
    assert mean_kl(exact, fast) > kl_bound(name, "portable")
