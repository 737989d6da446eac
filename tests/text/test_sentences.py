import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from everwas_pipelines.text.sentences import (
    has_final_stop,
    partition_sentences,
    sentence_spans,
    split_sentences,
)

# A bar stands where a sentence begins.
TEXTS = [
    "I moved. |Did you? |Yes! |Good.",
    "i moved last week. |now i live in ghent",
    "i am 34. |my wife is 31. |the port is 80. |host is x",
    "Dr. Ott met Mrs. J. R. Lund at 5 p.m. on Friday. |They talked.",
    "She works for Acme Inc. in the U.S. |He does not.",
    "Use a cache, e.g. Redis. |We tried queues, logs etc. and gave up. |Bring cups, plates etc. |Oren has forks.",
    "Keep that in mind. |Ask HR. |She lives in CA. |He lives in St. Louis on Main St. |We do not.",
    "The timeout is 30 ms. |Retries are off. |Ms. Lund agrees.",
    "The answer is no. |See No. 5 and fig. 2. |Done.",
    "Pi is 3.14. |We run v3.4.12. |It is in C++. |Edit main.py. |Call foo.Bar next.",
    "See https://example.org/a.b?c=1&d=2. |Write to ana@example.org. |Thanks.",
    "Run `git commit -m 'Done. Next'` first. |Then push.",
    'The screen is 27" wide. |The desk is 60" wide.',
    '"Why?" she asked. |"Because." |He left (at last). |**Good.** |Next.',
    "Steps:\n|- build it\n|- ship it\n\n|# Notes\n\n|A line that\nis wrapped.",
    "1. Build it.\n|2. Ship it to port 80.\n|3. Rest",
    "Do this: 1. Build it. |2. Ship it.",
    "One\r\n\r\n|Two\r\nlines",
    "Am 3. Mai kam Dr. Ott, z. B. mit dem Zug. |Er wohnt im 2. OG bzw. darüber. |Sie ist 12. |Er nicht.",
    "Vom 1. bis 3.5. ist zu. |„Wirklich?“ |Ja.",
    "¿Dónde vive la Sra. Ruiz? |¡En EE. UU. con el Sr. Gil! |Llegó ayer.",
    "M. Roux a dit : « Je pars. » |Pourquoi ? |Voir p. 12.",
    "A Dra. Reis mora na Av. Paulista. |Ela é médica.",
    "我住在北京。|他说：“好！”|版本是3.5吗？|是的",
    "मैं दिल्ली में रहता हूँ। |वह नहीं।",
]


@pytest.mark.parametrize("marked", TEXTS)
def test_sentences_begin_where_they_should(marked):
    assert partition_sentences(marked.replace("|", "")) == marked.split("|")


def test_with_lines_every_line_is_a_sentence():
    assert split_sentences("  Ask Dr.\nOtt today\nor not ", lines=True) == ["Ask Dr.", "Ott today", "or not"]


@pytest.mark.parametrize(
    ("text", "expected"), [("Done.", True), ('"Done?")', True), ("好。", True), ("v1.2", False), ("", False)]
)
def test_a_final_stop_is_seen_behind_quotes(text, expected):
    assert has_final_stop(text) is expected


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*" \n\r.!?。`\"'»)-1aB\ud800😀", "Dr.", "The", "\n\n"])).map("".join), st.booleans())
def test_the_spans_hold_all_the_text_once_and_in_order(text, lines):
    sentences = [text[start:end] for start, end in sentence_spans(text, lines=lines)]
    assert all(sentence and sentence == sentence.strip() for sentence in sentences)
    assert "".join("".join(sentences).split()) == "".join(text.split())
    assert "".join(partition_sentences(text, lines=lines)) == text


@pytest.mark.parametrize("unit", [".", "`", " ", "\n", "“", "a", ")"])
def test_a_long_run_of_one_character_stays_in_one_piece(unit):
    """At this length, quadratic time would not end."""
    assert len(sentence_spans(f"Go. Then{unit * 1_000_000}")) == 2
