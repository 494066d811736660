import pytest

from minimarket.core.errors import MinimarketError
from minimarket.core.settings import Settings, read_settings


class Example(Settings):
    code: str = ""
    steps: int = 1
    on: bool = False
    note: str | None = "unset"


def read(tmp_path, text):
    (tmp_path / "s.yaml").write_bytes(text.encode())
    return read_settings(tmp_path / "s.yaml", Example)


def test_values_mean_what_was_typed(tmp_path):
    found = read(tmp_path, "\ufeffcode: 0036000271452\r\nsteps:\xa0050\r\non: yes\r\nnote:\r\n")
    assert found == Example(code="0036000271452", steps=50, on=True, note=None)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stpes: 3", 'did you mean "steps"'),
        ("steps: 3\nsteps: 4", "line 2.*twice"),
        ("steps: many", "steps.*many"),
        ("a:\n\tb: 1", "tabs"),
        ("- 1", "key: value"),
        ("a: " + "[" * 5000, "limit"),
        (BOMB, "limit"),
        ("steps:", "steps: has no value"),
    ],
    ids=range(8),
)
def test_a_fault_is_named_with_its_file(tmp_path, text, cause):
    with pytest.raises(MinimarketError, match=rf"s\.yaml.*{cause}"):
        read(tmp_path, text)
