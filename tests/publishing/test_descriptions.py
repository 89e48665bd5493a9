import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pipeline.publishing.descriptions import MARK, as_text, linked, our_part, rewritten

MARKUP = st.lists(st.sampled_from([*"\\`*_[]()<>|&~#!-+=.:@ \n", "a", "1", "img", "amp;"])).map(
    "".join
)


@given(MARKUP)
@settings(derandomize=True, max_examples=300)
def test_an_independent_reader_finds_only_the_text(text):
    shown = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(as_text(text))
    inside = shown.removeprefix("<p>").removesuffix("</p>\n")
    assert "<" not in inside and html.unescape(inside) == " ".join(text.split())


def test_our_own_sentences_stay_readable_unrendered():
    sentence = "Verdict: passed. ndcg_at_10 of caser:dim=8 is 0.1 ±0.02 (ndcg@10), at 03:00."
    assert as_text(sentence) == sentence.replace(":dim", "&#58;dim")
    assert linked("a]", "http://host/x(1)") == "[a&#93;](http://host/x%281%29)"


@pytest.mark.parametrize("limit", [20, 70, 100, 1000])
def test_what_a_person_wrote_stays_whole_whatever_is_cut(limit):
    theirs, blocks = "Asked for by Ann.", ["first " * 10, "[a link](http://host/page)"]
    note = rewritten(rewritten(theirs, ["earlier"], limit), blocks, limit)
    assert note.endswith(theirs) and len(note) <= limit and "earlier" not in note
    assert note.count(MARK) == (limit > 70) and note.count("[") == note.count(")")
    assert (our_part(note) == "\n\n".join(blocks)) == (limit == 1000)
