"""Finding several byte strings in one pass."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitter.base.search import searcher

pytestmark = pytest.mark.fast

# With two letters, matches overlap all the time.
TEXT = st.text("ab", min_size=1, max_size=4).map(str.encode)


@pytest.mark.parametrize("has_library", [True, False])
@given(needles=st.lists(TEXT, min_size=1, max_size=4).map(tuple), data=st.lists(TEXT).map(b"".join))
def test_every_start_is_found_once(has_library, needles, data):
    with pytest.MonkeyPatch.context() as patch:
        if not has_library:
            patch.setitem(sys.modules, "ahocorasick_rs", None)
        search = searcher.__wrapped__(needles)
    assert search(data) == [at for at in range(len(data)) if data.startswith(needles, at)]
