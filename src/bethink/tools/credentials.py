"""Recognise private keys and credential files, by name and by content."""

import re

_PRIVATE_NAME = re.compile(
    r"""
    ( \.git                                    # git later runs what is written there
    | \.(ssh|gnupg|aws|azure|kube|password-store|secrets?)
    | \.envrc | \.env[._-].* | .*\.env | \.flaskenv | \.dev\.vars
    | [._]netrc | \.(npmrc|pypirc|git-credentials|pgpass|my\.cnf|htpasswd|authinfo)
    | \.(s3cfg|boto|dockercfg|databrickscfg|vault-token|\w+_history) | pgpass\.conf | kubeconfig
    | id_(rsa|dsa|ecdsa|ed25519)[\w-]* | ssh_host_\w+_key
    | .*\.(key|pem|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfstate)
    | (.*[._-])?(credentials?|secrets?|accesskeys)\.(json|ya?ml|toml|ini|cfg|csv|xml|txt|tfvars)
    | (client_secret|service[_-]?account[_-]?key).*\.json
    )(\.(bak|backup|old|orig|gz)|~)?
    """,
    re.I | re.X,
)
_PUBLIC_NAME = re.compile(
    r""".*[._-](example|sample|template|dist) | (example|sample|template)\.env
    | (.*[._-])?(ca|cacert|certs?|certificate|chain|fullchain|bundle|pub|public|pubkey)\.pem""",
    re.I | re.X,
)
# Source trees have folders with these names, so only a file counts.
_PRIVATE_FILE_NAMES = {"credentials", "secrets"}

# Key material must follow the header: code and manuals that only mention one stay readable.
# Separate patterns, because one that starts with a literal is searched much faster.
_PRIVATE_KEYS = (
    rb"PRIVATE KEY( BLOCK)?[ -]-+((\r?\n|\\n)\s{0,80}[\w+/]{4}|(\s|\\[rn]|[\",]){0,80}[\w+/]{16})",
    rb"PuTTY-User-Key-File-\d: ",
    rb"AGE-SECRET-KEY-1[A-Z0-9]{20}",
    rb"client-key-data: *[\"']?[\w+/]{4}",
)
_SETTINGS_SIZE = 32 * 1024  # a larger file with such a field is data, or an API's description
_SECRET_FIELD = re.compile(
    rb"""\A\s*\{.*?"(private_?key|client_?secret|(refresh|access)_?token|secret_?access_?key
                    |auths"\s*:\s*\{.*"auth)"\s*:\s*"[^"]
      | \A(\s*[#;][^\n]*\n)*\s*\[[^]\n]+\].*\n[ \t]*aws_secret_access_key[ ]*=[ ]*\S
      | \AUser[ ]name,[^\n]*Secret[ ]access[ ]key | \AAccess[ ]key[ ]ID,Secret[ ]access[ ]key""",
    re.I | re.S | re.X,
)
_ENV_LINE = re.compile(rb"\s*(#.*|(export +)?[A-Z][A-Z0-9_]*=.*)?")
_ENV_SECRET = re.compile(rb"^[\w ]*(PASSWORD|PASSWD|SECRET|TOKEN|_KEY)=[\"']?[^\s\"'$]", re.M)


def is_private(name: str) -> bool:
    """Whether a file or folder is private by its name alone."""
    return bool(_PRIVATE_NAME.fullmatch(name)) and not _PUBLIC_NAME.fullmatch(name)


def has_private_key(content: bytes) -> bool:
    return any(re.search(pattern, content) for pattern in _PRIVATE_KEYS)


def holds_credentials(name: str, content: bytes) -> bool:
    """Whether a file holds a private key, or is a credential file under another name."""
    # Without its zero bytes and byte order mark, ASCII in UTF-16 or UTF-32 is plain ASCII.
    content = content.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    if name.lower() in _PRIVATE_FILE_NAMES or has_private_key(content):
        return True
    if len(content) > _SETTINGS_SIZE or _PUBLIC_NAME.fullmatch(name):
        return False
    is_dotenv = all(map(_ENV_LINE.fullmatch, content.splitlines()))
    return bool(_SECRET_FIELD.match(content) or (is_dotenv and _ENV_SECRET.search(content)))
