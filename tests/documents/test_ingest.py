"""`everwas ingest` against the real service."""

import json
import os
import re
import shutil

import openpyxl
import pytest

from everwas import InvalidInput, Unavailable
from everwas.models.documents import DocumentInput
from everwas_services.documents import ingest as sync
from everwas_services.documents.report import Report
from harness import everwas


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs").mkdir()
    return tmp_path / "docs"


@pytest.fixture
def ingest(client, capsys):
    """The command's use case in this process, which spares each run a start-up. Gives what it printed."""

    def ingest(*paths, **options):
        sync.ingest(client, sync.Options([str(path) for path in paths], scope="s", **options))
        return capsys.readouterr()

    return ingest


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def stored(client, collection="docs"):
    return {each.source_id: each for each in client.documents(scope="s", collection=collection)}


def counts(output):
    found = re.findall(r"(\d+) (created|updated|unchanged|pruned|skipped|failed)\b", output)
    return {name: int(count) for count, name in found if count != "0"}


def test_a_folder_as_people_keep_one(cli, client, folder):
    write(
        folder,
        {
            "guide/Deploy.MD": "---\ntitle: Deploying\ntags: [ops]\n---\nThe zeppelin ships on Fridays.\n",
            "page.html": "<title>Page</title><p>Connect to postgres://app:s3cretpassw0rd@db.example.org/app</p>",
            "rows.csv": "id;text\n1;Größe\n2;a;b\n".encode("cp1252"),
            "[red]\x1b[2J.pdf": "no PDF",
            "empty.txt": "",
            "logo.png": b"\x89PNG",
            ".git/notes.md": "hidden",
            "node_modules/a/README.md": "clutter",
            "~$draft.docx": "lock",
        },
    )
    os.mkfifo(folder / "pipe.txt")
    (folder / "loop").symlink_to(folder)
    result = cli("ingest", folder, "--scope", "s", "--tag", "kb")

    assert result.returncode == 1
    assert counts(result.stdout) == {"created": 3, "skipped": 7, "failed": 2}
    assert "1 unsupported .png" in result.stdout and "Secrets redacted: 1" in result.stdout
    assert "[red]\\x1b[2J.pdf: it is not a PDF" in result.stderr and "\x1b" not in result.stderr
    assert "rows.csv, line 3: 3 cells" in result.stderr
    documents = stored(client)
    assert {name: (each.title, sorted(each.tags), each.origin) for name, each in documents.items()} == {
        "guide/Deploy.MD": ("Deploying", ["kb", "ops"], "guide/Deploy.MD"),
        "page.html": ("Page", ["kb"], "page.html"),
        "rows.csv#1": ("", ["kb"], "rows.csv"),
    }
    assert client.status("s").pending == 0
    assert client.search("zeppelin", scope="s").hits[0].source_id == "guide/Deploy.MD"


def test_every_option_reaches_the_readers(cli, client, folder):
    write(folder, {"a.csv": "sku,answer,date\nA1,Yes,01/02/2024\n", "b.csv": "x", "c.md": "x"})
    globs = ["--include", "*.csv", "--exclude", "b.*"]
    rows = ["--text-column", "answer", "--id-column", "sku", "--date-order", "dmy"]
    result = cli("ingest", folder, "--scope", "s", "--collection", "faq", *globs, *rows)
    assert result.returncode == 0, result.stderr
    [row] = stored(client, "faq").values()
    assert (row.source_id, row.occurred_at.month, row.metadata) == ("a.csv#A1", 2, {})


def test_a_missing_path_is_one_line_and_changes_nothing(cli, client, ingest, folder):
    write(folder, {"a.md": "One.", "b.md": "Two."})
    ingest(folder)
    (folder / "a.md").unlink()
    result = cli("ingest", folder, folder / "typo", "--scope", "s", "--prune")
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1 and "typo" in result.stderr
    with pytest.raises(InvalidInput, match="No supported file matches"):
        ingest(folder / "*.mdd", prune=True)
    assert len(stored(client)) == 2


def test_a_second_run_reads_and_sends_only_what_changed(client, ingest, folder, monkeypatch):
    write(folder, {"a.md": "One.", "b.md": "Two.", "c.md": "Three.", "t.csv": "id,text\n1,x\n2,y\n"})
    ingest(folder)
    write(folder, {"b.md": "Changed.", "c.md": "", "t.csv": "id,text\n3,z\n2,y\n1,changed\n"})
    parsed, sent, read_file, add = [], [], sync.read_file, client.add_documents
    monkeypatch.setattr(sync, "read_file", lambda *given: parsed.append(given[1]) or read_file(*given))
    monkeypatch.setattr(client, "add_documents", lambda batch, **to: sent.extend(batch) or add(batch, **to))

    assert counts(ingest(folder).out) == {"created": 1, "updated": 3, "unchanged": 2}
    assert parsed == ["b.md", "c.md", "t.csv"]
    assert [each.source_id for each in sent] == ["b.md", "c.md", "t.csv#3", "t.csv#1"]
    assert counts(ingest(folder, tags=["new"]).out) == {"updated": 6}


def texts(client):
    return sorted(client.document(each.id).text for each in stored(client).values())


def test_an_edited_row_with_no_id_replaces_the_old_one(client, ingest, folder):
    write(folder, {"t.csv": "text\nThe zeppelin flies.\nTea.\nMilk.\n", "other.csv": "text\nBread.\n"})
    ingest(folder)
    write(folder, {"t.csv": "text\nThe ferry sails.\nTea.\nMilk.\n"})
    assert counts(ingest(folder, dry_run=True).out) == {"created": 1, "unchanged": 3, "pruned": 1}
    assert counts(ingest(folder).out) == {"created": 1, "unchanged": 3, "pruned": 1}
    assert texts(client) == ["Bread.", "Milk.", "Tea.", "The ferry sails."]
    assert not any("zeppelin" in hit.text for hit in client.search("zeppelin", scope="s").hits)

    write(folder, {"t.csv": 'text\nThe bus leaves.\nTea.\nMilk.\n"Broken\n'})
    assert counts(ingest(folder).out) == {"created": 1, "unchanged": 3, "pruned": 1, "failed": 1}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("text\na\nb\n", "text\na\n"),
        ("text\na\nb\nc\n", "text\nd\n"),
        ("text\na\nb\n", 'text\n"a\nc\n'),
        ("text\na\nb\n", "text\nc\nd\n"),
        ("text\nShipped.\n", "text\nReturned.\n"),
        ("day,sales\nMon 1,5\nMon 2,6\nTue 3,7\nTue 4,8\n", "day,sales\nTue 3,7\nTue 4,8\nWed 5,5\nWed 6,6\n"),
        ("date,sales\n2024-03-01,5\n2024-03-02,6\n", "date,sales\n2024-03-02,6\n2024-03-03,5\n"),
        ("id,text\n00000000000000aa,a\n", "id,text\n00000000000000bb,b\n"),
    ],
    ids=["only removed", "smaller export", "unreadable", "next export", "one row", "window", "dated window", "own ids"],
)
def test_rows_that_were_not_edited_wait_for_prune(ingest, folder, before, after):
    write(folder, {"t.csv": before})
    ingest(folder)
    write(folder, {"t.csv": after})
    assert "pruned" not in counts(ingest(folder).out)


@pytest.mark.parametrize(
    ("before", "after", "left"),
    [
        ("text\nWe open at 9.\n", "text\nWe open at 10.\n", ["We open at 10."]),
        ("text\nWe open at 9.\nTea.\nMilk.\n", "text\nTea.\nWe open at 10.\n", ["Milk.", "Tea.", "We open at 10."]),
        ("text\na\nb\nc\nd\n", "text\nx\nb\nc\ny\n", ["b", "c", "x", "y"]),
        ("text\na\nb\n", "text,n\na,1\nb,2\n", ["a\n\nn: 1", "b\n\nn: 2"]),
    ],
    ids=["the only row", "edited, moved and one removed", "two rows", "a new column"],
)
def test_only_the_edited_rows_are_replaced(client, ingest, folder, before, after, left):
    for content in (before, after):
        write(folder, {"t.csv": content})
        ingest(folder)
    assert texts(client) == left


def test_a_repositorys_own_json_is_skipped_unless_named(client, ingest, folder):
    names = ["package-lock.json", "credentials.json", "client_secret_1.json", "venv/pyvenv.cfg", "venv/a.json"]
    write(folder, dict.fromkeys([*names, "faq.json"], '{"a": "b"}') | {"tsconfig.app.json": "// Strict.\n{}"})
    output = ingest(folder).out
    assert counts(output) == {"created": 1, "skipped": 5}
    assert "2 key file" in output
    ingest(folder / "package-lock.json")
    assert set(stored(client)) == {"faq.json", "package-lock.json"}


def test_a_file_that_can_no_longer_be_read_says_that_it_is_still_stored(ingest, folder):
    write(folder, {"a.md": "Fine."})
    ingest(folder)
    write(folder, {"a.md": b"%PDF-1.4"})
    assert "stored for it earlier" in ingest(folder).err


def test_rows_that_an_earlier_release_misread_are_replaced(client, ingest, folder):
    write(folder, {"t.csv": ",sales\nnorth,12\nsouth,15\n"})
    misread = {"source_id": "t.csv#0123456789abcdef", "text": "north: south\n12: 15", "origin": "t.csv"}
    client.add_documents([misread], scope="s", collection="docs")
    ingest(folder, collection="docs")
    assert texts(client) == ["column 1: north\nsales: 12", "column 1: south\nsales: 15"]


def test_workbooks_json_and_long_columns_are_searched(client, ingest, folder):
    book = openpyxl.Workbook()
    book.active.append(["id", "text"])
    book.active.append([1, "The zeppelin flies."])
    book.save(folder / "book.xlsx")
    faq = f"id,text,answer\n1,How?,{'Rinse it. ' * 30}Then call the walrus.\n"
    write(folder, {"faq.csv": faq, "data.json": '{"port": "The ferry sails."}'})
    ingest(folder)
    for word, source_id in {"zeppelin": "book.xlsx#1", "walrus": "faq.csv#1", "ferry": "data.json"}.items():
        assert client.search(word, scope="s").hits[0].source_id == source_id
    write(folder, {"data.json": '[{"id": 1, "port": "The ferry sails."}]'})
    assert counts(ingest(folder).out) == {"created": 1, "unchanged": 2, "pruned": 1}


def test_a_dry_run_lists_what_a_real_one_does(cli, client, ingest, folder):
    write(folder, {"same.md": "One.", "edited.md": "Two.", "gone.md": "Three."})
    ingest(folder)
    before = stored(client)
    (folder / "gone.md").unlink()
    write(folder, {"edited.md": "Changed.", "new.md": "Four."})

    dry = cli("ingest", folder, "--scope", "s", "--dry-run", "--prune").stdout
    listed = ["would update docs/edited.md", "would create docs/new.md", "would prune docs/gone.md"]
    assert dry.splitlines()[:3] == listed
    assert stored(client) == before
    assert counts(ingest(folder, prune=True).out) == counts(dry)
    assert set(stored(client)) == {"same.md", "edited.md", "new.md"}


def test_prune_removes_only_what_is_gone(client, ingest, folder, tmp_path):
    kept = {"excluded/a.md": "A.", "unreadable.md": "B.", "mounted/c.md": "C.", "bad.csv": "id,text\n1,x\n2,y\n"}
    write(folder, kept | {"gone/d.md": "D.", "gone.csv": "text\nx\n", "rows.csv": "id,text\n1,x\n2,y\n"})
    ingest(folder)
    client.add_documents([{"source_id": "posted.md", "text": "E."}], scope="s", collection="docs")
    for name in ("gone/d.md", "gone.csv"):
        (folder / name).unlink()
    (folder / "mounted").rename(tmp_path / "elsewhere")
    (folder / "mounted").symlink_to(tmp_path / "not mounted")
    write(folder, {"unreadable.md": b"\x89PNG", "bad.csv": "id,text\n1,x\n2,y,z\n", "rows.csv": "id,text\n2,y\n"})

    assert "--prune would remove 3" in ingest(folder, exclude=["excluded/"]).err
    assert counts(ingest(folder, exclude=["excluded/"], prune=True).out)["pruned"] == 3
    survivors = {"excluded/a.md", "unreadable.md", "mounted/c.md", "bad.csv#1", "bad.csv#2", "rows.csv#2"}
    assert set(stored(client)) == survivors | {"posted.md"}


def test_a_lone_file_or_a_glob_prunes_only_its_own(client, ingest, folder):
    write(folder, {"a.md": "A.", "b.md": "B.", "c.txt": "C.", "sub/D.MD": "D.", "t.csv": "id,text\n1,x\n2,y\n"})
    assert counts(ingest(folder / "*.md").out)["created"] == 2
    assert counts(ingest(folder / "**" / "*.md").out)["created"] == 1
    ingest(folder / "c.txt", folder / "t.csv")
    (folder / "b.md").unlink()
    (folder / "c.txt").unlink()
    write(folder, {"t.csv": "id,text\n1,x\n"})

    ingest(folder / "a.md", folder / "t.csv", prune=True)
    assert set(stored(client)) == {"a.md", "b.md", "c.txt", "sub/D.MD", "t.csv#1"}
    ingest(folder / "*.md", prune=True)
    assert set(stored(client)) == {"a.md", "c.txt", "sub/D.MD", "t.csv#1"}


def test_paths_share_a_collection_unless_they_collide(client, ingest, tmp_path):
    one, two = tmp_path / "one" / "docs", tmp_path / "two" / "docs"
    write(tmp_path, {"one/docs/a.md": "A.", "two/docs/b.md": "B."})
    assert counts(ingest(one, two, one / "a.md").out) == {"created": 2}
    assert counts(ingest(one, two, prune=True).out) == {"unchanged": 2}
    write(two, {"a.md": "Another A.", "c.md": "C."})
    with pytest.raises(InvalidInput, match=r"would both be 'a\.md'"):
        ingest(one, two)
    assert set(stored(client)) == {"a.md", "b.md"}


def test_a_name_with_a_secret_in_it_is_not_taken_for_gone(client, ingest, folder):
    write(folder, {"t.csv": "id,text\npostgres://app:s3cretpassw0rd@db.example.org/app,The main database.\n"})
    ingest(folder)
    assert counts(ingest(folder, prune=True).out) == {"unchanged": 1}
    [name] = stored(client)
    assert "[REDACTED:" in name


def test_a_name_with_a_secret_in_it_is_pruned_once_it_is_gone(client, ingest, folder):
    one, other, broken = ("gh" + "p_" + each * 12 for each in ("a1B", "c2D", "e3F"))
    rows = [f"{one},First row.\n", f"{other},Second row.\n"]
    files = {f"{one}.md": "First.", f"{other}.md": "Second.", f"{broken}.txt": "Third."}
    write(folder, files | {"t.csv": "id,text\n" + "".join(rows)})
    ingest(folder)
    (folder / f"{one}.md").unlink()
    write(folder, {"t.csv": f"id,text\n{rows[1]}"})
    assert counts(ingest(folder, prune=True, exclude=[f"{broken}.txt"]).out)["pruned"] == 2
    texts = sorted(client.document(each.id).text for each in client.documents(scope="s"))
    assert texts == ["Second row.", "Second.", "Third."]


def test_awkward_names(client, ingest, folder):
    write(folder, {"[draft] u\u0308ber.md": "One."})
    try:
        write(folder, {os.fsdecode(b"caf\xe9.txt"): "Two."})
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    ingest(folder / "[draft] u\u0308ber.md")
    ingest(folder)
    assert counts(ingest(folder, prune=True).out) == {"unchanged": 2}
    assert set(stored(client)) == {"[draft] über.md", "café.txt"}


@pytest.mark.parametrize("option", [{"tags": [" "]}, {"collection": ""}, {"collection": "x" * 300}])
def test_a_bad_name_is_refused_once(ingest, folder, option):
    with pytest.raises(InvalidInput, match="cannot be used"):
        ingest(folder, **option)


def test_a_refused_document_does_not_take_its_batch_with_it(client, folder, capsys):
    report = Report()
    uploader = sync.Uploader(client, "s", "docs", report)
    for number in range(5):
        document = DocumentInput(source_id=f"{number}.md", text="Text.")
        document.title = "x" * 5000 * (number == 3)
        uploader.add(folder / document.source_id, document)
    uploader.flush()
    assert set(stored(client)) == {"0.md", "1.md", "2.md", "4.md"}
    assert report.failed == 1 and "3.md: the service refused it" in capsys.readouterr().err


@pytest.mark.parametrize("limit", [("BATCH_DOCUMENTS", 2), ("BATCH_BYTES", 600)])
def test_an_interrupted_run_is_finished_by_the_next(client, ingest, folder, monkeypatch, capsys, limit):
    write(folder, {"t.jsonl": "".join(json.dumps({"id": n, "text": f"Row {n}."}) + "\n" for n in range(5))})
    monkeypatch.setattr(sync, *limit)
    add = client.add_documents

    def once(batch, **to):
        if stored(client):
            raise Unavailable("The connection was lost.")
        return add(batch, **to)

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(client, "add_documents", once)
        ingest(folder)
    stopped = capsys.readouterr()
    assert counts(stopped.out) == {"created": 2} and "again to carry on" in stopped.err
    assert counts(ingest(folder).out) == {"created": 3, "unchanged": 2}
    assert client.status("s").pending == 0


def test_a_run_with_nothing_to_send_waits_for_earlier_work(client, ingest, folder, monkeypatch):
    write(folder, {f"{n}.md": f"Service {n} depends on the ledger and is run from Lisbon." for n in range(60)})
    with monkeypatch.context() as patch:
        patch.setattr(sync, "wait", lambda *_, **__: None)
        ingest(folder)
    assert counts(ingest(folder).out) == {"unchanged": 60}
    status = client.status("s")
    assert (status.pending, status.indexed) == (0, 60)


def test_failed_work_fails_the_command_and_the_next_run_retries_it(configured, folder, tmp_path, monkeypatch):
    write(folder, {"a.md": "The ledger is run from Lisbon."})
    monkeypatch.setenv("MENDED", str(tmp_path / "mended"))
    with configured(extractor="broken_extractor:BrokenExtractor", embedder="none") as service:
        key = service.new_key()
        first = everwas("ingest", folder, url=service.url, key=key)
        (tmp_path / "mended").touch()
        second = everwas("ingest", folder, url=service.url, key=key)
    assert (first.returncode, counts(first.stdout)) == (1, {"created": 1, "failed": 1})
    assert "out of order" in first.stderr
    assert (second.returncode, counts(second.stdout)) == (0, {"unchanged": 1})
    assert "failed earlier" in second.stderr and "retrying" in second.stderr


ALPHA = {
    "README.md": "Alpha sells tickets for the ferry, and keeps them in a ledger.",
    "setup.md": "Install the package, then start the server on port 80.",
    "faq.csv": "id,text\n1,Tickets are valid for a year and a day.\n",
}


@pytest.mark.parametrize(
    ("other", "path", "harm"),
    [
        ({"README.md": "Beta plans crews.", "b.md": "B."}, "", r"overwrite 1 \(such as 'README.md'\) and take 2 for"),
        ({"README.md": "Beta plans crews.", "setup.md": ALPHA["setup.md"]}, "", "overwrite 1 .* and take 1 for gone"),
        ({"README.md": "Beta.", "setup.md": "Use make.", "faq.csv": "id,text\n1,No.\n"}, "", "overwrite 3 "),
        ({"b.md": "B."}, "", "would take 3 for gone"),
        ({"README.md": "Beta plans crews."}, "README.md", "overwrite 1 "),
    ],
)
def test_another_folder_of_the_same_name_is_refused(client, ingest, tmp_path, other, path, harm):
    write(tmp_path, {"new/first.md": "First."})
    write(tmp_path / "a/docs", ALPHA)
    write(tmp_path / "b/docs", other)
    ingest(tmp_path / "a/docs")
    before = stored(client)
    with pytest.raises(InvalidInput, match=f"{harm}.*--collection"):
        ingest(tmp_path / "new", tmp_path / "b/docs" / path, prune=True)
    assert (stored(client), stored(client, "new")) == (before, {})
    ingest(tmp_path / "b/docs", collection="docs", prune=True)
    assert {each.origin for each in stored(client).values()} == set(other)


def test_one_harmless_file_does_not_let_its_folder_in(ingest, tmp_path):
    write(tmp_path / "a/docs", ALPHA)
    write(tmp_path / "b/docs", {"README.md": "Beta plans crews.", "b.md": "B."})
    ingest(tmp_path / "a/docs")
    assert counts(ingest(tmp_path / "b/docs/b.md").out) == {"created": 1}
    with pytest.raises(InvalidInput, match="another folder's files"):
        ingest(tmp_path / "b/docs")


def test_a_copy_of_the_folder_is_the_same_folder(ingest, folder, tmp_path):
    write(folder, ALPHA)
    ingest(folder)
    copy = shutil.copytree(folder, tmp_path / "clone/docs")
    assert counts(ingest(copy, prune=True).out) == {"unchanged": 3}
    write(copy, {name: text.replace(" and ", " or ").replace("80", "81") for name, text in ALPHA.items()})
    assert counts(ingest(copy, tags=["new"]).out) == {"updated": 3}


def test_a_folder_that_stays_in_place_may_change_entirely(ingest, folder):
    write(folder, ALPHA)
    ingest(folder)
    shutil.rmtree(folder)
    write(folder, {"README.md": "Rewritten."})
    assert counts(ingest(folder, prune=True).out) == {"updated": 1, "pruned": 2}


def test_with_no_scope_only_the_default_one_is_touched(cli, client, ingest, folder):
    write(folder, {"a.md": "One.", "b.md": "Two."})
    ingest(folder)
    (folder / "b.md").unlink()
    assert counts(cli("ingest", folder, "--prune").stdout) == {"created": 1}
    held = [(each.scope, each.source_id) for each in client.documents()]
    assert sorted(held) == [("default", "a.md"), ("s", "a.md"), ("s", "b.md")]


@pytest.mark.parametrize(
    ("limit", "refusal", "allowed"),
    [("scope_required", "scope_required", ["--scope", "s"]), ("read_only", "read-only", ["--dry-run"])],
)
def test_a_keys_refusal_is_all_that_is_said(service, owner, client, folder, limit, refusal, allowed):
    write(folder, {"a.md": "One."})
    key = service.new_key(owner=owner, **{limit: True})
    result = everwas("ingest", folder, url=service.url, key=key)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert refusal in result.stderr and list(client.documents()) == []
    assert counts(everwas("ingest", folder, *allowed, url=service.url, key=key).stdout) == {"created": 1}


def test_progress_counts_chunks(client, ingest, folder, monkeypatch):
    write(folder, {f"{n}.md": f"Service {n} depends on the ledger." for n in range(40)})
    monkeypatch.setattr("everwas_services.documents.report._LOG_EVERY_SECONDS", 0)
    totals = re.findall(r"Indexing: \d+ of (.*)", ingest(folder).err)
    assert set(totals) == {f"{client.status('s').records} chunks"}
