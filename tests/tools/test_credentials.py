import gzip
import json
import sqlite3

import pytest

from bethink import Context, Documents, Files, ToolError
from bethink.core.messages import digest
from bethink.core.settings import cache_folder

KEY = "-----BEGIN {0}PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjE hunter2\n-----END {0}PRIVATE KEY-----"
BY_NAME = """.ssh/config .aws/credentials .kube/config .netrc .npmrc .pypirc .git-credentials
.pgpass prod.env .env.local .env-prod .env.bak deploy/id_ed25519 server.key tls/privkey.pem
store.P12 credentials credentials.json config/secrets.yml .streamlit/secrets.toml
client_secret_12.json terraform.tfstate.backup ada_accessKeys.csv .bash_history""".split()  # noqa: SIM905
BY_CONTENT = {
    "deploy.txt": KEY.format("OPENSSH ").encode(),
    "windows.txt": KEY.format("RSA ").replace("\n", "\r\n").encode("utf-16"),
    "runbook.md": ("Sign in with this.\n\n    " + KEY.format("").replace("\n", "\n    ")).encode(),
    "pgp.txt": b"-----BEGIN PGP PRIVATE KEY BLOCK-----\n\nlQOYBF hunter2",
    "putty.txt": b"PuTTY-User-Key-File-3: ssh-rsa\nhunter2",
    "nested.json": json.dumps([{"pem": KEY.format("EC ")}]).encode(),
    "project-1a2b.json": b'{"type": "service_account", "private_key": "hunter2"}',
    "token.json": '{\n "refresh_token": "hunter2"}'.encode("utf-8-sig"),
    "docker/config.json": b'{"auths": {"registry.example": {"auth": "hunter2"}}}',
    "cluster.txt": b"users:\n- user:\n    client-key-data: hunter2",
    "aws.txt": b"# work\n[default]\r\naws_access_key_id = x\r\naws_secret_access_key = hunter2",
    "new_user.csv": b"User name,Password,Access key ID,Secret access key\nada,,x,hunter2",
    "settings.txt": b"# copied\nDEBUG=1\n\nexport DB_PASSWORD='hunter2'\n",
}
ORDINARY = {
    ".env.example": "API_KEY=hunter2",
    "id_rsa.pub": "ssh-rsa hunter2",
    "fullchain.pem": "-----BEGIN CERTIFICATE-----\nhunter2",
    "src/credentials/secrets.py": 'HEADER = "-----BEGIN PRIVATE KEY-----"  # hunter2',
    "keys.md": "A key looks like\n-----BEGIN PRIVATE KEY-----\n...\nand not like hunter2.",
    "oauth.md": 'Send {"client_secret": "hunter2"}, or set\nAPI_TOKEN=yours',
    "package.json": '{"name": "hunter2", "private": true}',
}


@pytest.fixture
def folder(tmp_path):
    put(tmp_path / "project", {"mill.txt": "The mill grinds rye."})
    return tmp_path / "project"


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def search(documents, query):
    return next(iter(documents))(query, Context()).text


@pytest.mark.parametrize("name", [*BY_NAME, *BY_CONTENT])
def test_credentials_are_not_listed_searched_read_or_changed(folder, name):
    content = BY_CONTENT.get(name, b"password hunter2")
    put(folder, {name: content})
    (folder / "alias.txt").symlink_to(name)
    list_files, search_files, read_file, write_file, _, edit_file = Files(folder)

    assert search_files("hunter2", Context()) == "No line holds that text."
    parent = name.rpartition("/")[0]
    assert name not in list_files(Context(), "." if parent in (".ssh", ".aws", ".kube") else parent)
    for path in (name, "alias.txt"):
        with pytest.raises(ToolError, match="is private"):
            read_file(path, Context())
        with pytest.raises(ToolError, match="is private"):
            edit_file(path, "hunter2", "x")
        with pytest.raises(ToolError, match="is private"):
            write_file(path, "x")
    assert (folder / name).read_bytes() == content

    documents = Documents(folder)
    assert search(documents, "hunter2").startswith("Nothing matches")
    assert documents.skipped["alias.txt"] == "is a private key or a credential file"


@pytest.mark.parametrize("name", ORDINARY)
def test_a_file_that_only_resembles_credentials_is_read(folder, name):
    put(folder, {name: ORDINARY[name]})
    list_files, search_files, *_ = Files(folder)
    assert search_files("hunter2", Context()).startswith(f"{name}:")
    assert name in list_files(Context(), name.rpartition("/")[0])


def test_documents_finds_a_key_behind_compression_or_markup(folder):
    key = KEY.format("")
    put(folder, {"a.txt.gz": gzip.compress(key.encode()), "b.html": key.replace("\n", "<br>")})
    assert list(Documents(folder).skipped) == ["a.txt.gz", "b.html"]


def test_documents_follows_no_link_out_of_its_folder(folder, tmp_path):
    put(tmp_path, {"outside/wages.txt": "Wages are 40 crowns."})
    (folder / "file.txt").symlink_to(tmp_path / "outside/wages.txt")
    (folder / "shared").symlink_to("../outside")
    (folder / "inside.txt").symlink_to("mill.txt")
    documents = Documents(folder)
    assert search(documents, "wages").startswith("Nothing matches")
    assert "rye" in search(documents, "inside")
    why = "is a link that leads out of the folder"
    assert documents.skipped == {"file.txt": why, "shared": why}


def test_a_file_that_becomes_a_key_leaves_the_index(folder):
    put(folder, {"notes.txt": "hunter2 is a cat"})
    assert "cat" in search(Documents(folder), "hunter2")
    put(folder, {"notes.txt": KEY.format("")})
    assert search(Documents(folder), "hunter2").startswith("Nothing matches")


def test_an_index_of_the_first_format_is_deleted(folder):
    old = cache_folder() / "indexes" / f"{digest(1, str(folder))}.db"
    old.parent.mkdir(parents=True)
    sqlite3.connect(old).close()
    assert "rye" in search(Documents(folder), "mill")
    assert not old.exists()
