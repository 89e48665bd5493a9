import pytest

from pipeline.definition import plugins
from pipeline.errors import SeqbenchError
from tests.data.reading.samples import put


def load(folder, name="mine.py:Mine"):
    return plugins.load("model", name, folder)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "No such file"),
        ({"mine.py": "class Mine(:"}, r"mine\.py, line 1: SyntaxError"),
        ({"mine.py": "import a", "a.py": "\nx = y"}, r"a\.py, line 2: NameError"),
        ({"mine.py": "import not_installed"}, r"mine\.py, line 1: .*'not_installed'"),
        ({"mine.py": "raise SystemExit(2)"}, r"mine\.py, line 1: SystemExit"),
        ({"mine.py": "class Mien: ..."}, "Did you mean 'Mien'"),
        ({"mine.py": "class Mine: data_files = ('v.npy',)"}, r"v\.npy, and there is no such file"),
        ({"mine.py": "class Mine: data_files = 'v.npy'", "v.npy": ""}, "must be a tuple"),
        ({"mine.py": "class Mine: data_files = ('../v.npy',)"}, "must lie in or below"),
    ],
)
def test_code_that_cannot_be_loaded_is_an_error_that_says_where(tmp_path, files, message):
    for name, content in files.items():
        put(tmp_path, name, content)
    with pytest.raises(SeqbenchError, match=message):
        load(tmp_path)


def test_a_file_may_have_any_name(tmp_path):
    for name in ("pipeline.py", "my model.v2.py"):
        put(
            tmp_path, name, "from pipeline.data.ranking import NO_ITEM\nclass Mine: value = NO_ITEM"
        )
        assert load(tmp_path, f"{name}:Mine").value == -1
