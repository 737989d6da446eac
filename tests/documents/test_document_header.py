import time

import pytest

from everwas_pipelines.document_header import Number, read_header
from everwas_pipelines.front_matter import read_front_matter
from everwas_pipelines.links import addresses_named, addresses_of, header_addresses
from everwas_pipelines.readers.files import read_file


def read(text, source_id="page.md"):
    front = read_front_matter(text)
    return read_header(text[front.body_start :], front.metadata, front.title or "", source_id)


def names(header, text, source_id):
    """Whether the first reference of a header means the document with this text."""
    other = read(text, source_id)
    found_at = {*addresses_of("c", source_id, "", None), *header_addresses("c", other)}
    first = (header.successors or header.predecessors)[0]
    return bool(found_at.intersection(addresses_named(first, header, "c", "old.md", None)))


QUEUE = "# 12. Use a managed queue\n\nStatus: Accepted"
SUPERSEDED = [
    "# 3. Run our own queue\n\nDate: 2020-05-14\n\n## Status\n\nSuperseded by [12. Use a managed queue](0012-queue.md)",
    "# Run our own queue\n\n* Status: superseded by [ADR-0012](0012-queue.md) <!-- optional -->\n* Date: 2020-05-14",
    "---\nstatus: superseded by ADR-0012\ndecided: 2020-05-14\n---\n# Run our own queue",
    "---\nsupersededBy: 12\nlast_updated: 2020-05-14\n---\nText.",
    "# Own queue\n\n**Date:** 14 May 2020 | **Status**: ⚠️ Superseded by “Use a managed queue”.",
    "# Own queue\n\n| Field | Value |\n|---|---|\n| **Status** | Superseded (by #12) |\n| Date | May 14, 2020 |",
    "# Own queue\n\n| Status | Date | Owner |\n|:--|--|--|\n| Replaced by ADR 12 | 2020/05/14 | Noor |",
    "PEP: 3\nAuthor: A,\n  B\nStatus: Superseded\nCreated: 14-May-2020\nSuperseded-By: 12\n\nAbstract\n====",
    "Own\n===\n:Date: 2020-05-14\n\nWhy\n---\nText.\n\nStatus\n------\n\nSuperseded by\n`it <0012-queue.rst>`_",
    "= Own queue\n\n== Date\n\n2020-05-14\n\n== Status\n\nAccepted, superseded by 12",
    "# ADR 3: Own queue\r\n\r\n## Status\r\n\r\n- 2020-05-14: Accepted\r\n- Superseded by [[Use a managed queue]]\r\n",
    "# Own\n\n> [!WARNING]\n> This page has been replaced by [the new one](./0012-queue.md).\n\nUpdated: 2020-05-14",
    "ADR-003 Own queue\n\nDate: 14.05.2020 Status: SUPERSEDED BY ADR-012\n\nContext\n\nText.",
    "# Own queue\n\nDate: 2020-05-14\n\nStatus\n\n~~Accepted~~ Superseded by the Use a managed queue",
    "# Eigene Queue\n\nDatum: 14. Mai 2020\nStatus: Ersetzt durch ADR-12",
    "# Eigene Queue\n\nDatum: 14.05.2020\n\n## Status\n\nDurch ADR 12 abgelöst",
    "# Cola propia\n\nFecha: 14 de mayo de 2020\n\n## Estado\n\nReemplazada por la ADR 12",
    "# File interne\n\nDate\xa0: 14 mai 2020\nStatut\xa0: Remplacé par l’ADR 12",
    "# Fila própria\n\nData: 14 de maio de 2020\nSituação: Substituída pela ADR-12",
    "# 自建队列\n\n日期：2020年5月14日\n\n## 状态\n\n已被 ADR-12 取代",
    "# 自建队列\n\n日期：2020-05-14\n状态：已取代，参见 [新方案](0012-queue.md)",
]


@pytest.mark.parametrize("text", SUPERSEDED)
def test_the_usual_shapes_give_a_date_a_status_and_a_successor(text):
    header = read(text)
    assert (header.status, str(header.date.date())) == ("superseded", "2020-05-14")
    assert names(header, QUEUE, "0012-queue.md") and not names(
        header, "# 2. Other\n\nStatus: Accepted", "0002-other.md"
    )


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("# Setup\n\nDeprecated\n\nText.", "deprecated"),
        ("# Setup\n\n> **Deprecated:** use [the installer](installer.md) instead.", "deprecated"),
        ("# [DEPRECATED] Setup", "deprecated"),
        ("# Einrichtung (veraltet)", "deprecated"),
        ("---\ndeprecated: true\n---\nText.", "deprecated"),
        ("---\ndraft: true\n---\nText.", "proposed"),
        ("# Instalación\n\nEstado: obsoleto", "deprecated"),
        ("# 安装\n\n本文档已废弃。", "deprecated"),
        ("# ADR-5 Rewrite\n\nStatus: Rejected", "rejected"),
        ("# RFC 5: Rewrite\n\nStatut : Retirée", "withdrawn"),
        ("# 5. Rewrite\n\n## Status\n\nAccepted. Rejected alternatives are below.", "accepted"),
        ("# 5. Rewrite\n\n## Status\n\nAccepted\n\nPartially superseded by 7", "accepted"),
        ("# 5. Rewrite\n\n## Status\n\nAccepted, superseded in part by 7", "accepted"),
        ("# 5. Rewrite\n\nStatus: Accepted\nSuperseded by: N/A\nSupersedes: -", "accepted"),
        ("# Template\n\n* Status: [proposed | rejected | deprecated | superseded by [ADR-5](5.md)]", None),
        (
            "# Template\n\n## Status\n\nWhat is the status, such as proposed, accepted, deprecated, superseded, etc.?",
            None,
        ),
        ("# Expense claim\n\nStatus: Rejected", None),
        ("# Changelog\n\n## Deprecated\n\n- The old flag.", None),
        ("# Version 2\n\n- Added: a flag\n- Deprecated: the old flag", None),
        ("# Deprecated flags\n\nDeprecated flags go after a year.", None),
        ("# Pump log\n\nReplaced by a technician on Monday.", None),
        ("# Writing ADRs\n\n```\nStatus: Superseded by 2\n```", None),
        ("# Log\n\n## One\n\n### Status\n\nSuperseded by 2\n\n## Two\n\n### Status\n\nAccepted", None),
        ("---\ndeprecated: false\n---\nText.", None),
    ],
)
def test_only_the_page_s_own_status_counts(text, status):
    assert read(text).status == status


@pytest.mark.parametrize(
    ("line", "day"),
    [
        ("Date: 03/04/2021", None),
        ("Fecha: 03/04/2021", "2021-04-03"),
        ("Date : 1er février 2021", "2021-02-01"),
        ("Date: 2021-04-03 (revised 2022-01-01)", "2021-04-03"),
        ("Last updated: 2022-01-01\nCreated: 2021-04-03", "2021-04-03"),
        ("Due date: 2021-04-03", None),
        ("Data: 45000", None),
        ("One.\nTwo.\nThree.\nFour.\nDate: 2021-04-03", None),
    ],
)
def test_a_date_is_read_only_where_it_is_plain(line, day):
    date = read(f"# Page\n\n{line}").date
    assert (date and str(date.date())) == day


def test_a_record_names_those_that_it_replaces_and_the_day_it_ended():
    header = read("# ADR 7: Queue\n\nObsoletes: RFC 2, RFC 3 and 4\n\n## Status\n\nSuperseded by ADR 8 on 2023-02-01")
    assert [each.number for each in header.predecessors] == [Number("rfc", 2), Number("rfc", 3), Number("", 4)]
    assert (header.number, str(header.ended_at.date()), header.date) == (Number("adr", 7), "2023-02-01", None)
    assert names(header, "# ADR-8 Next", "next.md") and not names(header, "# RFC 8: Next", "next.md")


def test_a_numbered_chapter_or_a_dated_note_is_no_decision_record():
    assert read("# 4. Installing", "guide/04-install.md").number is None
    assert read("Status: Draft", "2024-06-10-notes.md").number is None


@pytest.mark.parametrize(
    "piece", ["[", "(", "1 ", "a/", "<!--", "Status: ", "| ", "## Status\n", "~~", "_", "被", "`<"]
)
def test_odd_input_is_read_quickly(piece):
    began = time.process_time()
    read(("Status: Superseded by " + piece * 2000 + "\n") * 2 + "## Status\n" + (piece * 300 + "\n") * 200)
    assert time.process_time() - began < 2


def test_a_long_list_of_authors_does_not_end_the_opening():
    authors = ",\n        ".join(f"Author {n} <{n}@example.org>" for n in range(9))
    header = read(f"PEP: 5\nTitle: Queues\nAuthor: {authors}\nStatus: Final\nReplaces: 2,\n  3\n\nAbstract\n========")
    assert (header.status, header.titles, len(header.predecessors)) == ("accepted", ["Queues"], 2)


def test_the_date_that_a_file_states_beats_that_of_its_properties(tmp_path):
    head = '<head><meta property="article:published_time" content="2013-01-01"></head>'
    years = []
    for line in ("Date: 2024-06-10", "Book early."):
        (tmp_path / "page.html").write_text(f"<html>{head}<body><h1>Travel</h1><p>{line}</p></body></html>")
        years += [each.occurred_at.year for each in read_file(tmp_path / "page.html", "page.html")]
    assert years == [2024, 2013]
