import pytest

pytest.register_assert_rewrite("tests.lifecycle.contract", "tests.lifecycle.apt")
