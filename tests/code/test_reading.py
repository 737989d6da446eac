import os
import subprocess

import pytest

from everwas.models.code import CodeSettings
from everwas_pipelines.code.mentions import named_files
from everwas_services.code.files import read_source, repository_name, scan
from everwas_services.settings import load_settings

ALL = CodeSettings(include=[], exclude=[], max_file_bytes=1000, max_chunk_characters=1500)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def git(root, *arguments):
    settings = os.environ | {"HOME": str(root), "XDG_CONFIG_HOME": str(root), "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(
        ["git", *arguments], cwd=root, env=settings, check=True, capture_output=True, text=True
    ).stdout


def test_what_is_ignored_is_what_git_ignores(tmp_path):
    git(tmp_path, "init")
    names = "a.log keep.log top.py mine.py build/x.py src/top.py src/b.log src/gen/x.py src/gen/y.py src/build"
    names += " only/a.py only/a.txt only/deep/b.py only/deep/b.txt docs/api/x.md docs/y.md docs/api/z.log"
    names += " docs/api/sub/x.md docs/api/sub/y.md"
    write(tmp_path, dict.fromkeys(names.split(), "x"))
    rules = {
        ".gitignore": "\ufeff*.log\r\n!keep.log\r\n/top.py\r\nbuild/\r\n!build/x.py\r\nbroken\\\r\n",
        "docs/.gitignore": "/*  \n!api/\napi/sub/**\n!api/sub/y.md",
        ".git/info/exclude": "mine.py\nkeep.log",
        "src/.gitignore": "!b.log\ngen/*\n!gen/y.py",
        "only/.gitignore": "*\n!*/\n!*.py",
    }
    write(tmp_path, rules)
    for folder in (tmp_path, tmp_path / "src", tmp_path / "docs/api"):
        assert sorted(scan(folder, ALL).files) == git(folder, "ls-files", "-o", "--exclude-standard").split()
    assert list(scan(tmp_path / "build", ALL).files) == ["x.py"]
    assert repository_name(tmp_path / "src") == f"{tmp_path.name}/src"


@pytest.mark.parametrize("configured", [False, True])
def test_the_users_own_excludes_count_too(tmp_path, monkeypatch, configured):
    root, home = tmp_path / "shop", tmp_path / "home"
    write(root, {"a.py": "x", "src/private.md": "x", "kept.tmp": "x", "b.tmp": "x", ".gitignore": "!kept.tmp"})
    git(root, "init")
    write(home, {"dotfiles/ignore": "private.md\n*.tmp", ".config/git/attributes": ""})
    if configured:
        write(home, {".gitconfig": "[core]\nexcludesFile = ~/dotfiles/ignore"})
    else:
        (home / ".config/git/ignore").symlink_to(home / "dotfiles/ignore")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    assert sorted(scan(root, ALL).files) == [".gitignore", "a.py", "kept.tmp"]


def test_only_source_is_read(tmp_path):
    root = tmp_path / "shop"
    names = "a.py .env.example .env .env.local id_rsa tls.pem uv.lock package-lock.json a.min.js gen/b.py c.md"
    write(root, dict.fromkeys([*names.split(), "env/pyvenv.cfg", "node_modules/x.js"], "x") | {"big.py": "x" * 1001})
    write(tmp_path, {"outside/secret.py": "x"})
    (root / "link.py").symlink_to(tmp_path / "outside/secret.py")
    (root / "linked").symlink_to(tmp_path / "outside")
    os.mkfifo(root / "pipe.py")
    assert sorted(scan(root, ALL).files) == [".env.example", "a.py", "c.md", "gen/b.py"]
    assert list(scan(root, ALL.model_copy(update={"include": ["*.py"], "exclude": ["gen"]})).files) == ["a.py"]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("s = 'é'\r\n".encode("utf-16"), "s = 'é'\n"),
        ("# café au lait\n".encode("cp1252"), "# café au lait\n"),
        (b"", ""),
        (bytes(range(256)) * 4, None),
        (b"var a=1;" * 1000, None),
    ],
    ids=["utf-16", "windows", "empty", "binary", "minified"],
)
def test_content_decides_too(tmp_path, content, text):
    (tmp_path / "a.js").write_bytes(content)
    assert read_source(tmp_path / "a.js", 10_000) == text


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("See `src/a.py:12`, ./b.ts and (lib\\c.cs).", ["src/a.py", "b.ts", "lib/c.cs"]),
        ("**tests/test_a.py::test_b** fails in app/[id]/page.tsx.", ["tests/test_a.py", "app/[id]/page.tsx"]),
        ("Node.js 20.1, e.g. https://example.com/src/a.py or example.com/src/a.py", []),
    ],
)
def test_the_files_that_a_text_names(text, files):
    assert named_files(text) == files


def test_globs_in_settings_are_joined_by_commas(monkeypatch):
    monkeypatch.setenv("EVERWAS_CODE_EXCLUDE", "docs/, *.md")
    assert load_settings().code_exclude == ["docs/", "*.md"]
