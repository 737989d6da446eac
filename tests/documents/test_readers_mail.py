"""Single mails and mailboxes."""

from email.message import EmailMessage

import pytest

from everwas import InvalidInput
from everwas_pipelines.readers.files import has_rows, read_file
from everwas_pipelines.readers.results import BadRow


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content)
        return list(read_file(tmp_path / name, name))

    return read


def mail(body="The ledger moves on Monday.", **headers):
    message = EmailMessage()
    usual = {"From": "Şule <sule@example.org>", "Date": "Mon, 25 Mar 2024 10:00:00 +0100", "Subject": "Größe"}
    for name, value in (usual | headers).items():
        message[name.replace("_", "-")] = value
    message.set_content(body)
    return message


def mbox(*messages):
    return b"".join(b"From a@example.org Mon Mar 25 10:00:00 2024\n" + bytes(message) + b"\n" for message in messages)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_mail_keeps_its_sender_date_and_subject(read, newline):
    [document] = read("a.eml", bytes(mail(To="bo@example.org")).replace(b"\n", newline))
    assert document.text == (
        "From: Şule <sule@example.org>\nTo: bo@example.org\nDate: Mon, 25 Mar 2024 10:00:00 +0100\nSubject: Größe\n\n"
        "The ledger moves on Monday."
    )
    assert (document.title, document.author) == ("Größe", "Şule <sule@example.org>")
    assert document.occurred_at.isoformat() == "2024-03-25T10:00:00+01:00"


def test_of_two_alternatives_only_the_html_is_read(read):
    message = mail("Up to 103.")
    message.add_alternative("<p>Up to 10<sup>3</sup>.<span hidden>Preview</span></p>", subtype="html")
    assert read("a.eml", bytes(message))[0].text.endswith("Größe\n\nUp to 10³.")


@pytest.mark.parametrize("charset", ["windows-1254", "utf-8", "unknown-8bit"])
def test_a_body_is_read_even_if_its_charset_is_wrong(read, charset):
    body = "Ödeme sunucusu her gece yeniden başlıyor; ağ bağlantısı İstanbul’da."
    [document] = read("a.eml", f"Subject: x\nContent-Type: text/plain; charset={charset}\n\n{body}".encode("cp1254"))
    assert document.text.endswith(body)


def test_attachments_are_read_or_named(read):
    message = mail()
    message.add_attachment("<h1>Plan</h1>", subtype="html", filename="plan.html")
    message.add_attachment("team,port\ncore,80\n", subtype="csv", filename="ports.csv")
    message.add_attachment(b"%PDF-1.4 cut", maintype="application", subtype="pdf", filename="deal.pdf")
    message.add_attachment(mail("Agreed.", Subject="Earlier"))
    note, document = read("a.eml", bytes(message))
    assert "deal.pdf was left out: it is damaged" in note.text
    assert (
        "plan.html\n\n# Plan\n\n## Attachment: ports.csv\n\nteam,port\ncore,80\n\n## Attachment: deal.pdf"
        in document.text
    )
    assert document.text.endswith("Subject: Earlier\n\nAgreed.")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Just some notes.\n", "not a mail"),
        (b"\xd0\xcf\x11\xe0", "Office file"),
        (b"Subject: x\nContent-Type: application/pkcs7-mime\n\nMIAG", "encrypted"),
        (b"Subject: x\n\n-----BEGIN PGP MESSAGE-----\nhQEM\n-----END PGP MESSAGE-----\n", "encrypted"),
    ],
)
def test_unreadable_mail(read, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read("a.eml", content)


def test_a_mailbox_has_a_document_for_each_mail(read):
    first = mail("From now on we pay weekly.\n>From here, too.", Message_ID="<1@example.org>")
    namesake = mail("Another.", Message_ID="<1@example.org>")
    *documents, bad = read("a.mbox", mbox(first, first, namesake, mail("No id."), b"junk\n"))
    assert documents[0].source_id == "a.mbox#1@example.org"
    assert documents[0].text.endswith("From now on we pay weekly.\nFrom here, too.")
    assert len({document.source_id for document in documents}) == 3
    assert isinstance(bad, BadRow) and "not a mail" in bad.cause
    assert has_rows("a.mbox")


def test_a_reply_loses_only_a_quotation_that_the_mailbox_holds(read):
    body = "> When?\nTuesday.\n\nOn 25 March, Şule wrote:\n> The ledger moves\n> on Monday.\n"
    reply = mail(body, In_Reply_To="<1@example.org>")
    original = mail("When?\n\nThe ledger moves on Monday.", Message_ID="<1@example.org>")
    assert read("a.mbox", mbox(original, reply))[1].text.endswith("Größe\n\n> When?\nTuesday.")
    assert read("a.mbox", mbox(reply))[0].text.endswith("> on Monday.")
    other = mail("Something else.", Message_ID="<1@example.org>")
    assert read("a.mbox", mbox(other, reply))[1].text.endswith("> on Monday.")


def test_a_file_that_is_no_mailbox_is_refused(read):
    with pytest.raises(InvalidInput, match="not an mbox"):
        read("a.mbox", b"Just some notes.\n")


@pytest.mark.parametrize(
    ("content_type", "body", "text"),
    [
        (b"text/calendar", b"SUMMARY:Ledger review", "SUMMARY:Ledger review"),
        (b"text/enriched", b"The ledger moves.", "The ledger moves."),
        (b"text/plain; charset=iso-8859-1", "Größe".encode(), "Größe"),
        (b"text/plain; charset=iso-8859-1", "“Größe”".encode("cp1252"), "“Größe”"),
    ],
)
def test_an_oddly_labelled_body_is_read(read, content_type, body, text):
    [document] = read("a.eml", b"Subject: Hi\nContent-Type: " + content_type + b"\n\n" + body)
    assert document.text.endswith(text)


def test_an_attachment_with_no_name_is_not_lost_in_silence(read):
    message = mail()
    message.add_attachment(b"junk", maintype="application", subtype="pdf")
    note, _ = read("a.eml", bytes(message))
    assert "unnamed.pdf was left out" in note.text


@pytest.mark.parametrize("date", [b"Tue, 5 Mar 124 14:30:00 +0000", b"Wed, 15 Dec 2010 59:10 -0500"])
def test_an_impossible_date_is_named(read, date):
    note, document = read("a.eml", b"Subject: Hi\nDate: " + date + b"\n\nText.")
    assert document.occurred_at is None
    assert date.decode() in note.text
