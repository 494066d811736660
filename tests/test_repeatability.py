from importlib import import_module

from hypothesis import given, settings
from hypothesis import strategies as st


def test_hypothesis_draws_the_same_examples_whatever_has_been_imported(tmp_path, monkeypatch):
    drawn = []

    @settings(max_examples=200)
    @given(st.integers(10**6, 10**7))
    def draw(number):
        drawn[-1].append(number)

    (tmp_path / "many_constants.py").write_text(f"NUMBERS = {list(range(10**6 + 1, 10**7, 10**5))}")
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("minimarket", "many_constants"):
        import_module(module)
        drawn.append([])
        draw()
    assert drawn[0] == drawn[1]
