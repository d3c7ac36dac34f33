import html
from dataclasses import replace

from huggingface_hub import DatasetCard
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from quasr_hf.dataset.card import plain, render_card, table
from quasr_hf.dataset.folder import open_dataset
from tests.stored_examples import STORED

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"a1 \n\\`*_[]()<>&|#~$!-+=.:\"'é\u2028", "\n---\n", "~~~", "1. ", "<b>", "&amp;", "](x)", "__"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join).filter(str.split)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(TEXTS)
def test_text_shows_as_typed_in_a_paragraph_and_in_a_cell(text):
    shown = html.escape(" ".join(text.split()), quote=False).replace('"', "&quot;")
    assert MARKDOWN.render(plain(text)) == f"<p>{shown}</p>\n"
    assert f"<td>{shown}</td>\n<td>next</td>" in MARKDOWN.render(table(["a", "b"], [[plain(text), "next"]]))


def test_text_cannot_end_the_front_matter():
    opened, about = open_dataset(STORED / "1" / "dataset"), "a\n---\nconfigs: []\n---\n<script>"
    card = DatasetCard(render_card(replace(opened.description, about=about), opened.splits))
    assert card.data["quasr"]["about"] == about
    assert "<script>" not in card.text
