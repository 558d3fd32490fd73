"""GPUs as people write them."""

import pytest

from splitter.gpu.devices import parse_gpus

pytestmark = pytest.mark.fast


@pytest.mark.parametrize("text", ["sm_86", "sm86", "SM86", "86", "8.6", "8.6+PTX", "86-real", " 8.6;sm_86, 86 "])
def test_gpu_spellings(text):
    assert [gpu.name for gpu in parse_gpus([text])] == ["sm_86"]
