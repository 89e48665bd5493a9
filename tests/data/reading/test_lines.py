import gzip

import pytest

from pipeline.data.reading.lines import read_pairs, read_sequences
from pipeline.errors import SeqbenchError

EVENTS = [("007", "b", None), ("007", "é", None), ("2", "b", None)]


def saved(folder, content, name="log [1].txt"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_pairs, "007 b\n007 é\n2 b\n"),
        (read_pairs, "007 b 1\n007 é 1.0\n2 b 1"),
        (read_pairs, "\ufeff007\tb\t1\r\n\r\n 007  é 1 \r\n2 b 1\r\n\r\n"),
        (read_sequences, "007 b é\n2 b\n"),
        (read_sequences, "\ufeff007\tb é \r\n\r\n2 b"),
    ],
)
def test_lines_become_untimed_events_in_order(tmp_path, read, text):
    assert read(saved(tmp_path, text)).collect().rows() == EVENTS
    assert read(saved(tmp_path, gzip.compress(text.encode()), "log.gz")).collect().rows() == EVENTS


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_pairs, "1 a 1\n\n1 b\n", "log.txt, line 3, column 3"),
        (read_pairs, "1 a\n1\n", "line 2, column 2"),
        (read_pairs, "1 a 1700000000\n", "line 1, column 3: expected `user item 1`"),
        (read_pairs, "1,a,1\n", "line 1, column 2: .* spaces or tabs"),
        (read_sequences, "1 a b\n2\n", "line 2, column 2"),
        (read_sequences, "1 é\n".encode("latin-1"), "log.txt cannot be read as UTF-8"),
        (read_pairs, gzip.compress(b"1 a\n" * 1000)[:-12], "log.txt cannot be read"),
    ],
)
def test_a_bad_line_is_named(tmp_path, read, content, message):
    with pytest.raises(SeqbenchError, match=message):
        read(saved(tmp_path, content), "log.txt")
