"""Passwords that a program or an SQL statement takes without naming them."""

import re
from collections.abc import Iterator, Sequence

from everwas_pipelines.redaction.values import Secret, is_placeholder, looks_like_password
from everwas_pipelines.redaction.words import continues_a_sentence

_QUOTED = r"(?P<quote>\\?[\"'])(?P<quoted>(?:(?!(?P=quote))[^\r\n]){1,300}+)(?P=quote)"
_VALUE = rf"(?:{_QUOTED}|(?P<bare>[^\s\"'`\\-][^\s\"'`\\]{{2,300}}+))"
_SPACE = r"(?:[ \t]++|\\\r?\n){1,3}+"
_ARGUMENTS = rf"(?:{_SPACE}[^\s|;&]{{1,200}}+){{0,16}}?{_SPACE}"
_USER = r"[\"']?[\w.@\\-]{1,100}"
_AFTER_USER = r"(?P<bare>[^\s\"'`<\\]{4,300})"
_BY = rf"(?i: (?:with \w+ )?by ){_QUOTED}"

# Programs, and what follows their name.
_SYNTAX = {
    "sshpass": rf"(?: -[^p\s]\S{{0,60}})?{_SPACE}-p *{_VALUE}",
    "mysql mysqldump mysqladmin mariadb mariadb-dump 7z 7za rar unrar": rf"{_ARGUMENTS}-p{_VALUE}",
    "mongo mongosh mongodump mongorestore cqlsh cypher-shell twine": rf"{_ARGUMENTS}-p +{_VALUE}",
    "docker podman helm az oc cf skopeo": rf"(?: \w+)? login{_ARGUMENTS}-p[ =]+{_VALUE}",
    "redis-cli valkey-cli": rf"{_ARGUMENTS}(?:-a|--pass|AUTH) +{_VALUE}",
    "sqlcmd bcp zip unzip ipmitool mosquitto_pub mosquitto_sub": rf"{_ARGUMENTS}-P +{_VALUE}",
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami": rf"{_ARGUMENTS}-w +{_VALUE}",
    "plink pscp putty": rf"{_ARGUMENTS}-pw +{_VALUE}",
    "ssh-keygen": rf"{_ARGUMENTS}-[NP] +{_VALUE}",
    "openssl": rf"{_ARGUMENTS}-k +{_VALUE}",
    "htpasswd": rf"(?: -\w+)? -\w*b\w*(?: -\w+)?(?: [^\s|;&]{{1,200}}){{1,2}} {_VALUE}",
    "wpa_passphrase": rf" (?:\"[^\"\n]{{1,40}}\"|\S{{1,40}}) {_VALUE}",
    "curl": rf"{_ARGUMENTS}(?:-u ?|--(?:proxy-)?user[ =]){_USER}:{_AFTER_USER}",
    "http https": rf" (?:-a|--auth) {_USER}:{_AFTER_USER}",
    "lftp smbclient rpcclient": rf"{_ARGUMENTS}-[uU] ?{_USER}[,%]{_AFTER_USER}",
    "sqlplus": r"(?: -\w+)? \w{1,60}/(?P<bare>[^\s\"'@]{4,300})",
    "xfreerdp": rf"{_ARGUMENTS}/p:{_VALUE}",
    "echo": rf"(?: -n)? {_VALUE} ?\| ?(?:sudo -S|[^|\r\n]{{0,200}}--password-stdin|passwd --stdin)",
    "ConvertTo-SecureString": rf"(?: -String)? {_QUOTED}",
    "IDENTIFIED": _BY,
    "CREATE create Create ALTER alter Alter": rf"(?i: (?:user|role) [^;]{{1,200}}?\sidentified){_BY}",
    "GRANT grant Grant": rf"(?i: [^;]{{1,200}}?\sto \S{{1,200}}\s+identified){_BY}",
    "PASSWORD password": rf" (?='){_QUOTED}(?=\s?;| [A-Z]{{4}})",
    "-storepass -keypass -srcstorepass -deststorepass requirepass masterauth": rf" (?![a-z]+ [a-z]){_VALUE}",
    "-pass -passin -passout -password": rf" [\"']?pass:{_AFTER_USER}",
}
_RULES = [(name, re.compile(rest)) for names, rest in _SYNTAX.items() for name in names.split()]
_RULES += [("echo", re.compile(rf" {_USER}:{_AFTER_USER}[\"']? ?\| ?(?:sudo )?chpasswd"))]
_NAMED = [(name, re.compile(rf"{name}(?<![\w-]{name})(?:\.exe)?{rest.pattern}")) for name, rest in _RULES]
# For any other program `-p` is as often a port or a path, so the value has to look the part.
_BESIDE_USER = re.compile(rf" (?:-[uU]|--user(?:name)?)[ =][^\s|;&]{{1,100}}+{_ARGUMENTS}-[pP] ?{_VALUE}")


def command_secrets(text: str) -> Iterator[Secret]:
    """Each password on a command line or in a statement that sets one."""
    patterns = [pattern for name, pattern in _NAMED if name in text]
    for pattern in (*patterns, _BESIDE_USER):
        for match in pattern.finditer(text):
            part = "quoted" if match.groupdict().get("quoted") else "bare"
            value = match[part] if part == "quoted" else re.split(r";(?:\s|$)|&&|\|\||[.,)]$", match[part])[0]
            if part == "bare" and continues_a_sentence(value, text[match.end() : match.end() + 6]):
                continue
            if not is_placeholder(value) and (pattern is not _BESIDE_USER or looks_like_password(value)):
                yield Secret(match.start(part), match.start(part) + len(value), "password")


def takes_password(arguments: Sequence[str]) -> bool:
    """Whether the next item of this list of a program's arguments is a password."""
    if not (arguments and arguments[-1].startswith("-")):
        return False
    line = " ".join(each[:200] for each in arguments)
    return any(secret.start > len(line) for secret in command_secrets(f"{line} probe"))
