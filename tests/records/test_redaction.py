"""Secrets are put together at run time, so that no scanner takes this file for a leak."""

import base64
import json
import random
import re
import string
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everwas_pipelines.redaction import redact, redact_base64, redact_json

ALNUM = string.ascii_letters + string.digits
URL_SAFE = ALNUM + "-_"


def noise(length, alphabet=ALNUM, seed=0):
    return "".join(random.Random(f"{seed} {length}").choices(alphabet, k=length))


FORMATS = [
    ("everwas_key", "ew" + "_", 43, URL_SAFE),
    ("github_token", "gh" + "p_", 36, ALNUM),
    ("github_token", "github" + "_pat_", 82, ALNUM + "_"),
    ("gitlab_token", "gl" + "pat-", 20, URL_SAFE),
    ("openai_key", "sk" + "-", 48, ALNUM),
    ("openai_key", "sk" + "-proj-", 156, URL_SAFE),
    ("anthropic_key", "sk" + "-ant-api03-", 95, URL_SAFE),
    ("openrouter_key", "sk" + "-or-v1-", 64, "0123456789abcdef"),
    ("aws_key", "AK" + "IA", 16, string.ascii_uppercase + "234567"),
    ("slack_token", "xo" + "xb-1234567890-1234567890-", 24, ALNUM),
    ("stripe_key", "sk" + "_live_", 24, ALNUM),
    ("google_key", "AI" + "za", 35, URL_SAFE),
    ("npm_token", "np" + "m_", 36, ALNUM),
    ("pypi_token", "py" + "pi-AgE", 150, URL_SAFE),
    ("huggingface_token", "h" + "f_", 34, string.ascii_letters),
    ("token", "do" + "p_v1_", 64, "0123456789abcdef"),
    ("token", "hv" + "s.", 95, ALNUM),
    ("token", "1234567890" + ":AA", 33, ALNUM),
    ("jwt", f"ey{'J'}{noise(30)}.ey{'J'}{noise(50)}.", 43, URL_SAFE),
]
TOKEN = "gh" + "p_" + noise(36)
PASSWORD = "Xy7" + "kq!Zr"
OPAQUE = noise(32)
BASIC = base64.b64encode(b"me:" + b"sesame").decode()


@pytest.mark.parametrize(("kind", "start", "length", "alphabet"), FORMATS, ids=[each[0] for each in FORMATS])
def test_provider_tokens(kind, start, length, alphabet):
    for seed in range(30):
        token = start + noise(length, alphabet, seed)
        for frame in ("{}", "Use {}.", "API_KEY={}", '"a\\n{}"', "https://{}@example.org", "密钥{}。"):
            assert redact(frame.format(token)) == (frame.format(f"[REDACTED:{kind}]"), {kind: 1})


def private_key(label="RSA PRIVATE KEY", joint="\n"):
    lines = [noise(64, ALNUM + "+/", seed) for seed in range(4)]
    return joint.join([f"-----BEGIN {label}-----", *lines, "Ab3=", f"-----END {label}-----"])


@pytest.mark.parametrize(
    "key",
    [
        *(private_key(joint=joint) for joint in ("\n", "\r\n", "\\n", " ", "\n> ", '\\n"\n    "')),
        private_key("OPENSSH PRIVATE KEY"),
        private_key("PGP PRIVATE KEY BLOCK").replace("-\n", "-\nVersion: 2\n\n").replace("=\n", "=\n=x1Yz\n"),
        private_key().replace("-\n", "-\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B\n\n"),
        private_key()[:150],
    ],
    ids=range(10),
)
def test_private_keys_go_whole(key):
    assert redact(f"Before\n{key}\nAfter it.") == (
        "Before\n[REDACTED:private_key]\nAfter it.",
        {"private_key": 1},
    )


@pytest.mark.parametrize(
    ("frame", "secret", "kind"),
    [
        ("postgres://app:<>@db:5432/shop", PASSWORD, "password"),
        ("redis://:<>@cache", "sesame", "password"),
        ("amqp://me@example.org:<>@host/ and mail a@example.org", "p@ss#" + "1x", "password"),
        ("Server=db;User Id=sa;Password=<>;Encrypt=true", "sesame", "password"),
        ("Server=db;Pwd=<>;", PASSWORD, "password"),
        ("jdbc:mysql://db/shop?user=app&password=<>&ssl=true", "sesame", "password"),
        ("host=db password=<> dbname=shop", "sesame", "password"),
        ("curl -u admin:<> https://example.org", PASSWORD, "password"),
        ("mysql -u root -p<> shop", PASSWORD, "password"),
        ("s3://id:<>@bucket", "aB3/" + noise(20), "password"),
        ("DB_PASSWORD=<>", "aB3(" + "x!z9", "password"),
        ("Log in with password <> today", PASSWORD, "password"),
        ("The passphrase is <>.", "maple anchor violin comet", "password"),
        ("wifi password <> works upstairs", "greenkettlewindow", "password"),
        ("my password <>", "seriousbusiness", "password"),
        ("user ana, password <>", "badger" + "7", "password"),
        ("root password <> on both hosts", "plum" + "1984", "password"),
        ("Try admin:<>", "badger" + "7", "password"),
        ('The password is "<>".', "purple walrus", "password"),
        ("The password is <>.", "ranger", "password"),
        ("Our password is <>", "spring", "password"),
        ("La contraseña es <>.", "mariposa", "password"),
        ("grant all on shop.* to 'ana'@'%' identified by '<>';", "sesame", "password"),
        ("alter user ana\n  identified with sha256_password by '<>'", "sesame", "password"),
        ("deploy:<>", "Br4mble" + "&9x", "password"),
        ("net user ana <> /add", "Br4mble" + "&9x", "password"),
        ("My PIN is <>.", "4" + "821", "password"),
        ("the PIN for the debit card is <>", "48" + "2193", "password"),
        ("exp 04/29, CVV <>", "4" + "82", "card"),
        ("the new password's <>", PASSWORD, "password"),
        ("Ich habe das Passwort auf <> gesetzt", PASSWORD, "password"),
        ("Cookie: theme=dark; sessionid=<>; lang=en", OPAQUE, "cookie"),
        ("tool --password <> --verbose", PASSWORD, "password"),
        ("export DB_PASSWORD=<>", "sesame", "password"),
        ("SMTP_PASS=<>", PASSWORD, "password"),
        ("  POSTGRES_PASSWORD: <>\n", "sesame", "password"),
        ("password: <>", "hunter" + "2", "password"),
        ("**Password:** <>", PASSWORD, "password"),
        ('connect(user="a", password="<>")', "sesame", "password"),
        ("config['dbPassword'] = '<>'", PASSWORD, "password"),
        ('password: str = "<>"', PASSWORD, "password"),
        ('passphrase = "<>"', "correct horse battery staple", "password"),
        ('{\\"password\\": \\"<>\\"}', PASSWORD, "password"),
        ("<password><></password>", PASSWORD, "password"),
        ("The password is <>.", PASSWORD, "password"),
        ("My password for the staging box is <>, keep it safe", PASSWORD, "password"),
        ("I changed the wifi password to <>", PASSWORD, "password"),
        ('the password is "<>"', "sesame", "password"),
        ("Das WLAN-Passwort lautet <>.", PASSWORD, "password"),
        ("Mein Kennwort für den Server ist „<>“", "Sommer" + "2024", "password"),
        ("İstanbul password=<>", PASSWORD, "password"),
        ("https://example.org/a?page=2&access_token=<>#top", OPAQUE, "token"),
        ("[a](https://example.org/a?sig=<>)", OPAQUE + "%3D", "secret"),
        ("Authorization: Bearer <>", OPAQUE, "authorization"),
        ("-H 'authorization: Basic <>'", BASIC, "authorization"),
        ('{"Authorization": "Token <>"}', OPAQUE, "authorization"),
        ("X-Api-Key: <>", OPAQUE, "api_key"),
        ("my API key is <>", OPAQUE, "api_key"),
        ("api_key = '<>'", "3f2b8c1e-5a4d-4e6f-" + "9b7a-0c1d2e3f4a5b", "api_key"),
        ("aws_secret_access_key = <>", noise(40, ALNUM + "/+"), "secret"),
        ("SESSION_TOKEN=<> next", noise(6000), "token"),
        ("https://hooks.slack.com/services/T01/B02/<>", noise(24), "webhook"),
    ],
    ids=lambda value: value[:30] if "<>" in value else "",
)
def test_only_the_secret_is_replaced(frame, secret, kind):
    redacted = frame.replace("<>", f"[REDACTED:{kind}]")
    assert redact(frame.replace("<>", secret)) == (redacted, {kind: 1})
    assert redact(redacted) == (redacted, {})


CHOSEN = ["Qv" + "83hnWd52", "Otter7" + "!q4", "Br4mble" + "&9x"]
GIVEN_AWAY = r"""
sshpass -p '<>' scp a.txt ops@files:
sshpass -p<> ssh -p 2222 ops@files
SSHPASS=<> sshpass -e ssh files
mariadb -h db -u app -p<> shop
az login -u ana@corp.test -p "<>"
helm registry login charts.internal -u ci -p <>
redis-cli -p 6380 -a <>
ldapsearch -x -D cn=admin -w <> -b dc=corp
7z x -p<> books.7z
zip -r -P <> books.zip books
curl -sS -X POST --user ci:<> https://ci.internal
smbclient //nas/share -U ana%<>
htpasswd -bc .htpasswd ana <>
keytool -list -storepass <>
echo "ana:<>" | sudo chpasswd
echo <> | docker login -u ci --password-stdin
sqlplus scott/<>@orcl
ConvertTo-SecureString "<>" -AsPlainText
create user ana identified by '<>';
CREATE ROLE ana LOGIN PASSWORD '<>' VALID UNTIL 'infinity';
newtool connect -u ana -p <>
newtool --pass <>
machine files.internal login ana password <>
pw: <>
PW=<>
the pw is <>
pw <>
wifi p/w: <>
dbPw = "<>"
psk="<>"
pass: <>
Password for the NAS: <>
Password (staging): <>
password - <>
Here is the password, <>, for the printer.
Password:\n  <>
admin / <>
The switch takes (root / <>).
marta@corp.test / <>
creds marta@corp.test:<>
root:<>
svc_backup / <>
http -a ana:<> files.internal
<add key="Password" value="<>"/>
The WiFi key is <>
Login: marta / <>
login marta/<>
The credentials are `marta` / `<>`.
Wi-Fi: Lodge / <>
Log in to the portal with <>.
Use <> to log in.
<> is the new wifi password
Mon mot de passe est <>
Contraseña: <>
我的密码是<>，别忘了
パスワードは<>です
"""


@pytest.mark.parametrize("frame", GIVEN_AWAY.strip().splitlines())
def test_commands_labels_and_logins_give_a_password_away(frame):
    frame = frame.replace("\\n", "\n")
    for secret in CHOSEN:
        assert redact(frame.replace("<>", secret)) == (frame.replace("<>", "[REDACTED:password]"), {"password": 1})


@pytest.mark.parametrize("secret", ["pumpernickel", "Butterfly", "greenkettlewindowharbour", "oak-violin-comet-jam"])
@pytest.mark.parametrize(
    "frame",
    [
        "the wifi password is <>",
        "My password is <>. Keep it to yourself.",
        "The password for the guest network is <>, and the name is Lodge.",
        "Our Netflix password is now <> if you need it",
        "The password at the lodge is <> for now",
        "Our password, by the way, is <>",
        "The pw is `<>`.",
        "I changed the password to <>",
        "user: ana\npassword: <>\nport: 22",
        "user: ana\npass: <>",
        "[db]\nuser = ana\npassword = <>\nport = 22",
        "smtp_password = <>",
        "my wifi password = <>",
        "creds: admin / <>",
        "tool --password <> --verbose",
        "sshpass -p <> ssh files",
        "Das WLAN-Passwort ist <>.",
    ],
)
def test_a_password_may_be_plain_words(frame, secret):
    assert redact(frame.replace("<>", secret)) == (frame.replace("<>", "[REDACTED:password]"), {"password": 1})


def card(start, length=16):
    digits = start + noise(length - len(start) - 1, string.digits)
    total = sum(sum(divmod(int(each) * (2 - n % 2), 10)) for n, each in enumerate(reversed(digits)))
    return digits + str(-total % 10)


@pytest.mark.parametrize("gap", ["", " ", "-", "\u00a0"])
@pytest.mark.parametrize("digits", [card("4"), card("52"), card("2345"), card("37", 15), card("6011"), card("3530")])
def test_card_numbers(digits, gap):
    groups = [digits[:4], digits[4:10], digits[10:]] if len(digits) == 15 else re.findall("....", digits)
    for frame in ("{}", "Book it on {}.", "Karte: {} 04/29", "cc={}&amount=5", "卡号{}。", "| Visa | {} |"):
        assert redact(frame.format(gap.join(groups))) == (frame.format("[REDACTED:card]"), {"card": 1})


@pytest.mark.parametrize(
    "frame",
    [
        "Order {} has shipped.",
        "The tracking number is {}.",
        "pi is about 0.{}",
        "https://example.org/sheets/{}",
        "sizes = [12, {}]",
        "build-{}.tar",
    ],
)
def test_other_long_numbers_stay(frame):
    assert redact(frame.format(card("4"))) == (frame.format(card("4")), {})


def test_a_fields_name_tells_a_card_from_an_id():
    kept = {"source_id": card("4"), "rowId": int(card("4")), "sheet": card("52"), "port": 5432, "pin": 13}
    secret = {"card_number": card("4"), "pan": int(card("52")), "cvc": "482", "content": card("4")}
    redacted = kept | dict.fromkeys(secret, "[REDACTED:card]")
    assert redact_json(kept | secret)[0] == redacted
    assert json.loads(redact_json(json.dumps(kept | secret))[0]) == redacted


@pytest.mark.parametrize(
    "arguments",
    [["sshpass", "-p", "<>", "ssh", "-p", "2222"], ["tool", "--password", "<>", "-v"], ["mongosh", "-p", "<>"]],
)
def test_a_password_in_a_list_of_arguments(arguments):
    given, redacted = (json.dumps({"cmd": arguments}).replace("<>", each) for each in ("sesame", "[REDACTED:password]"))
    assert (redact_json(given)[0], redact_json(json.loads(given))[0]) == (redacted, json.loads(redacted))


HARMLESS = r"""
I logged in as admin with Firefox128. She signed in as ana using Chrome120. Sign in works on iOS17 / Android14.
Each user is identified by 'email'. The grant is identified by "number". We create rows identified by 'name'.
Give unzip -P option a try. sshpass -p takes the password. Use redis-cli -a with care. Set requirepass first.
The password is nonsense. The password is personal. The password is stronger now. Das Passwort ist korrekt.
Le mot de passe est obligatoire. La contraseña es incorrecta. Пароль: неверный
Wrong password: retry
Password troubleshooting covers password vulnerabilities and password effectiveness.
    password = answer
self.password = answer
password = answer or fallback
The password is "too short".
The password is wrong. The password is incorrect! My password is weak, and the password is expired.
The password is stored in Bitwarden. The password is on the fridge. The password is case-sensitive.
The wifi password is printed underneath. The password is different for each site. The password is unchanged.
The password is hashed using salted bcrypt. The password is easy to guess. The password is Vault-managed.
If the password is zero, ask again. The trouble with the password is size. A password is evidence.
Sending the password to the server is madness. The password is self-explanatory. The password is optional.
The password is something only Ana knows. The password was compromised. Das Passwort ist verschlüsselt.
Password: see the vault
admin / dashboard2 is slow. I forgot the password for my iPhone15Pro! The password is confidential.
Password: forgotten
password: bytes
password: SecretStr
    password: The user's password.
login({user: name, password: entered, remember: flag})
Set the password to expire after 90 days. Change the password to something longer.
Pass the --password option. The password reset broke in release 2024.3b on iPhone15. See the password bug in shop#1432.
The password page moved to https://id.example.org/Reset2?x=1 and mail goes to Help2@example.org.
Second pass: cleanup. Tests pass: 12. pw = 1200. Set pin 13 high. Postal PIN: 560001. The pin is loose.
The roles are admin / editor. admin / read-only. root / ext4. Use TCP / IPv6. x86_64 / arm64v8. A100 / H100NVL.
Login: SSO / OAuth2. Sign in with Auth0 or log in with Office365. The login is in auth/login2.py.
ana@corp.test:AAMk29fjQ ana@corp.test/Thread2024 admin/Report2024
chown root:docker1000 a; see admin/users2 and /root/Backup2024; scp ana@files.example.org:Reports2024 .
docker run -u 1000 -p 8080:80 nginx:1.27; mkdir -p build2/Out; ssh -p 2222 files; mysql -u root -p shop
psql -U app -p 5432; redis-cli -p 6379; unzip -p a.zip; sshpass -p "$PASS" ssh files; sshpass -f ~/.pw ssh files
IBAN DE00 4000 0566 5566 5556 00, phone +49 3012 3456 7890, years 2021 2022 2023 2024 2025, at 1740819600000000
sk_buff_allocation_failure_counter secret_manager_client_options_v2 xai-sdk-python-client-library
The password is required, and the password is too short. The password is 12 characters long.
Das Passwort ist abgelaufen. The password is SHA-256 hashed. The password is base64 encoded.
The secret is patience. Her secret: butter. The token is valid for 3600 seconds.
Send the password to admin2@example.org. Reset the password on 2024-01-05.
Password: required
Move the password to KeePass2. The password is 2FA-protected. The token is ERC-1155.
Send the token to 0x52908400098527886E0F7030069857D2E4169EE7
secret: my-app-secret-v2, token: bert-base-uncased-128
password = hashed2
password = base64.b16encode(data[8:])
$credential = $server->createAndCheckAttestation($_POST)
the token's C1/NEL/separator characters
token = r"[0-9a-zA-Z]+"
files = list_files(repo, token=token)[0].commit_id
s3://access_key_id:secret_access_key@bucket/key
He was the bearer of bad news. Authorization: pending. Basic authorization is supported.
token = get_token()
password: str
password: SecretStr | None = None
self.password = password
connect(password=password, token=args.token2)
login(user, password=pw1)
password = os.environ["DB_PASSWORD"]
password = input("Password: ") + suffix("x")
if password == other1: pass
private_key: Ed25519PrivateKey
max_tokens=4096 eos_token="</s>" next_page_token=CgwI5bW3qAYQ8Ab1
password_file=/run/secrets/db1 PWD=/home/app
first_pass=2nd-try bypass=true1 tests pass: 12345
password=${DB_PASSWORD} password=$DB_PASSWORD password: "{{ vault_password }}"
password=<your-password> api_key="YOUR_API_KEY" password=******** token=xxxxxxxx1
{"password": "Enter your password"}
postgres://user:password@host/db postgres://app:${PASS}@db f"redis://:{secret}@host"
Authorization: Bearer $TOKEN, Authorization: Bearer <token>, Authorization: Bearer YOUR_TOKEN
http://localhost:8080/a@b http://localhost:8080?mail=a@b.org git@example.org:a/b.git ssh://git@example.org:22/a
https://example.org/?key=OPS-1234&sort=asc
commit 3f2b8c1e5a4d4e6f9b7a0c1d2e3f4a5b6c7d8e9f and id 3f2b8c1e-5a4d-4e6f-9b7a-0c1d2e3f4a5b
task-management-for-distributed-teams sk-learn hf_hub_download npm_config_registry
ew_this_is_a_long_variable_name_of_43_character
if line == "-----BEGIN PRIVATE KEY-----": read_until("-----END PRIVATE KEY-----")
"""


@pytest.mark.parametrize(
    "text", [*HARMLESS.strip().splitlines(), "gh" + "p_" + "x" * 36, "AK" + "IA" + "IOSFODNN7EXAMPLE"]
)
def test_prose_code_and_placeholders_stay(text):
    assert redact(text) == (text, {})


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("frame", "secret", "kind"),
    [
        ("| password | <> |", "Tr0ub4dor" + "&3", "password"),
        ("|password|<>|", PASSWORD, "password"),
        ("| Password | <> |\n|---|---|\n| User | admin2 |", PASSWORD, "password"),
        ("| Field | Value |\n|---|---|\n| user | admin2 |\n| **DB password:** | `<>` |", "sesame", "password"),
        ("| Name | Type | Value |\n|-|-|-|\n| `DB_PASSWORD` | text64 | <> |", PASSWORD, "password"),
        ("| | Staging | Live |\n|-|-|-|\n| Password | none | <> (since May) |", PASSWORD, "password"),
        (
            "| Host | Password | Port |\n|:--|:-:|--:|\n| db-01x | <> | 5432 |\n| db2 | n/a | 5433 |",
            PASSWORD,
            "password",
        ),
        ("| Password | Port |\n|-|-|\n| <> | 5432 |\n| | 5433 |", "a1\\|b2\\*c", "password"),
        ("Host | Passwort (alt)\n--- | ---\nweb01 | **<>**", PASSWORD, "password"),
        ("> | A | B | Password for root |\n> |-|-|-|\n> | x || <> |", PASSWORD, "password"),
        ("| Service | API key |\n|---|---|\n| maps | <> |", OPAQUE, "api_key"),
        ("| Client id | Secret |\n|---|---|\n| a81kfj29dk3 | `<>` |", OPAQUE, "secret"),
        ("| Token |\n|---|\n| <> |\n\n| Commit |\n|---|\n| 3f2b8c1e5a4d |", OPAQUE, "token"),
    ],
    ids=lambda value: value[:30] if "<>" in value else "",
)
def test_secrets_in_tables(frame, secret, kind, newline):
    frame = frame.replace("\n", newline)
    redacted = frame.replace("<>", f"[REDACTED:{kind}]")
    assert redact(frame.replace("<>", secret)) == (redacted, {kind: 1})
    assert redact(redacted) == (redacted, {})


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"| User | Password |\n|---|---|\n| ana | {cell} |"
            for cell in (
                *("required", "see the vault", "1Password", "********", "`${DB_PASSWORD}`", "<yours>", "2024-01-05"),
                *("min. 12 characters", "90d", "[vault](https://example.org/1)", "ops2@example.org", "secret/db/v2"),
                *("✓", "&nbsp;", ":white_check_mark:", "v2.1", "VARCHAR(255)", "`Optional[str]`", "Rotated"),
            )
        ),
        "| Field | Type | Description |\n|-|-|-|\n| password | `SecretStr` | Argon2id |",
        "| Password | Expires | Owner |\n|-|-|-|",
        "| Token | Meaning |\n|-|-|\n| IDENTIFIER | a name |\n| ERC-1155 | a standard |",
        "| Model | Max tokens | Next page token |\n|-|-|-|\n| small | 128000 | CgwI5bW3qAYQ8Ab1 |",
        "| Secret | Namespace |\n|-|-|\n| my-app-secret-v2 | prod-eu1 |",
        "| Task | Ticket |\n|-|-|\n| Reset password | OPS-1234 |\n| Rotate the admin password | OPS-1235 |",
        "| Password policy | NIST800 |",
        "cat password | base32hex",
    ],
)
def test_tables_that_only_speak_of_secrets_stay(text):
    assert redact(text) == (text, {})


@pytest.mark.parametrize("unit", ["`", " ", "*", "("])
def test_a_long_run_in_a_cell_is_read_in_good_time(unit):
    text = f"| token | {unit * 3900}a |\n" * 20
    started = time.process_time()
    assert redact(text) == (text, {})
    assert time.process_time() - started < 5


def test_json_at_any_depth():
    given = {
        "a": [{"b": f"use {TOKEN}"}, 1, None],
        "db": {"Password": "sesame", "port": 5432},
        "apiKey": OPAQUE,
    }
    before = json.dumps(given)
    assert redact_json(given) == (
        {
            "a": [{"b": "use [REDACTED:github_token]"}, 1, None],
            "db": {"Password": "[REDACTED:password]", "port": 5432},
            "apiKey": "[REDACTED:api_key]",
        },
        {"github_token": 1, "password": 1, "api_key": 1},
    )
    assert json.dumps(given) == before


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"password": 123456}, {"password": "[REDACTED:password]"}),
        ({"token": TOKEN}, {"token": "[REDACTED:github_token]"}),
        ({"Authorization": f"Basic {BASIC}"}, {"Authorization": "Basic [REDACTED:authorization]"}),
        ({"name": "DB_PASSWORD", "value": "sesame"}, {"name": "DB_PASSWORD", "value": "[REDACTED:password]"}),
        ({TOKEN: 1, TOKEN + "a": 2}, {"[REDACTED:github_token]": 1, "[REDACTED:github_token] (2)": 2}),
    ],
    ids=range(5),
)
def test_json_names_give_secrets_away(given, expected):
    assert redact_json(given)[0] == expected


def test_json_in_a_string_stays_valid_and_keeps_its_layout():
    command = json.dumps(f'echo "ü"\nexport DB_PASSWORD="{PASSWORD}"')
    arguments = f'{{"n":1.10,  "command": {command}, "password": ["a\\"b1c"], "x": [{{"passcode": 4711}}, "word"]}}'
    redacted, counts = redact_json({"arguments": arguments})
    assert counts == {"password": 3}
    assert redacted["arguments"].startswith('{"n":1.10,  "command"')
    assert json.loads(redacted["arguments"]) == {
        "n": 1.1,
        "command": 'echo "ü"\nexport DB_PASSWORD="[REDACTED:password]"',
        "password": ["[REDACTED:password]"],
        "x": [{"passcode": "[REDACTED:password]"}, "word"],
    }


def test_harmless_json_stays():
    given = {
        "url": "data:image/png;base64,iVBOR/" + "AK" + "IA" + "B2C3D4E5F6G7H2J3/" + noise(90),
        "password": {"type": "string", "description": "The user's password"},
        "has_password": "maybe",
        "token": "hello",
        "max_tokens": 4096,
        "secret": True,
        "tool_call_id": "call_" + OPAQUE,
    }
    assert redact_json(given) == (given, {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
@pytest.mark.parametrize("frame", ["{}", "See data:text/plain;base64,{} for it."])
def test_text_in_base64_loses_only_its_secret(frame, encode, encoding):
    note = "Grüße aus Köln???>>>\r\n" * 9 + "Deploys use {}.\n"
    given = frame.format(encode(note.format(TOKEN).encode(encoding)).decode())
    redacted, counts = redact(given)
    before, after = frame.split("{}")
    inside = base64.urlsafe_b64decode(redacted.removeprefix(before).removesuffix(after))
    assert (inside.decode(encoding), counts) == (note.format("[REDACTED:github_token]"), {"github_token": 1})
    assert redact_base64(given) == (redacted, counts)
    assert redact(redacted) == (redacted, {})


@pytest.mark.parametrize("start", [b"\x89PNG\r\n\x1a\n\0", b"%PDF-1.4\n", b"PK\x03\x04"])
def test_a_binary_file_is_not_broken(start):
    given = base64.b64encode(start + f" {TOKEN} ".encode()).decode()
    assert redact_base64(given) == (given, {})


PARTS = [
    *(
        TOKEN,
        PASSWORD,
        OPAQUE,
        private_key(),
        "password",
        "token",
        " is ",
        "=",
        ": ",
        '"',
        "\\",
        " ",
        "\n",
        "@",
    ),
    *("https://a:", "?key=", "Authorization: Bearer ", "[REDACTED:token]", "[", "]", "sesame", ";", "İ"),
    *("|", "\n|-|-|\n", "`"),
]
TEXT = st.lists(st.sampled_from(PARTS), max_size=12).map("".join)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(TEXT)
def test_redacting_twice_changes_nothing(text):
    once, counts = redact(text)
    assert redact(once) == (once, {})
    assert (once != text) == bool(counts)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.dictionaries(TEXT, TEXT | st.lists(TEXT, max_size=2), max_size=3))
def test_redacting_json_twice_changes_nothing(value):
    for form in (value, json.dumps(value)):
        once, _ = redact_json(form)
        assert redact_json(once) == (once, {})
    assert isinstance(json.loads(once), dict)
