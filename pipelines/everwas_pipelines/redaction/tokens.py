"""Secrets that their own format gives away: providers' tokens, webhooks and private keys."""

import re
from collections.abc import Iterator

from everwas_pipelines.redaction.values import Secret

# Short names keep the table below legible: URL-safe characters, and alphanumeric ones.
_U = "[A-Za-z0-9_-]"
_A = "[A-Za-z0-9]"

# Kind, fixed start, and the rest. A pattern that starts with a literal is found at the speed of `str.find`.
_TOKENS = [
    ("everwas_key", "ew_", rf"{_U}{{43}}(?!{_U})"),
    ("github_token", "gh", rf"[pousr]_{_A}{{30,}}"),
    ("github_token", "github_pat_", r"\w{40,}"),
    ("gitlab_token", "gl", rf"(?:pat|dt|rt|ptt|cbt|oas|soat)-{_U}{{20,}}(?:\.\w\w\.\w{{9}})?"),
    ("anthropic_key", "sk-ant-", rf"{_U}{{20,}}"),
    ("openrouter_key", "sk-or-v1-", rf"{_A}{{32,}}"),
    ("openai_key", "sk-", rf"(?:(?:proj|svcacct|admin|None)-{_U}{{20,}}|{_A}{{20,}})"),
    ("aws_key", "AKIA", rf"[A-Z0-9]{{16}}(?!{_A})"),
    ("aws_key", "ASIA", rf"(?=[A-Z]{{0,15}}\d)[A-Z0-9]{{16}}(?!{_A})"),
    ("slack_token", "xox", rf"[abeprs](?:\.xox[bp])?-\d+-{_U}{{10,}}"),
    ("slack_token", "xapp-", rf"\d-{_U}{{20,}}"),
    ("stripe_key", "sk_", rf"(?:live|test)_{_A}{{16,}}"),
    ("stripe_key", "rk_", rf"(?:live|test)_{_A}{{16,}}"),
    ("stripe_key", "whsec_", r"[A-Za-z0-9+/]{24,}=*"),
    ("google_key", "AIza", rf"{_U}{{35}}(?!{_U})"),
    ("google_key", "GOCSPX-", rf"{_U}{{24,}}"),
    ("google_key", "ya29.", rf"(?:\w\.)?{_U}{{30,}}"),
    ("npm_token", "npm_", rf"{_A}{{36,}}"),
    ("pypi_token", "pypi-AgE", rf"{_U}{{40,}}"),
    ("huggingface_token", "hf_", rf"{_A}{{30,}}"),
    ("groq_key", "gsk_", rf"{_A}{{48,}}"),
    ("sendgrid_key", "SG.", rf"{_U}{{22}}\.{_U}{{43}}"),
    ("private_key", "AGE-SECRET-KEY-1", "[A-Z0-9]{58}"),
    ("jwt", "eyJ", rf"{_U}{{8,}}+\.{_U}{{8,}}+\.{_U}{{8,}}+"),
]

# Other providers' tokens, which are a fixed start and then random characters.
_STARTS = """ABSK AKCp ATATT ATCTT BBDC- CCIPAT_ CLOJARS_ EAAA GR1348941 HRKU- LTAI NRAK- PMAK- SWMTKN- apify_api_
    api_org_ bedrock-api-key- bkua_ cfat_ cfut_ csk- dapi dckr_oat_ dckr_pat_ doo_v1_ dop_v1_ dor_v1_ dp.pt. dp.st.
    dt0c01. figd_ fm2_ fo1_ glagent- glc_ glft- glsa_ hvb. hvs. lin_api_ llx- lsv2_ napi_ nfp_ ntn_ nvapi- ops_eyJ pcsk_
    phx_ pnu_ pplx- pscale_ pul- r8_ rnd_ rpa_ rubygems_ sb_secret_ sbp_ secret_ sgp_ sha256~ shpat_ shpca_ shppa_
    shpss_ sk_ sntrys_ sntryu_ sq0atp- sq0csp- tgp_v1_ tskey- tvly- vck_ vcp_ wandb_v1_ xai- xkeysib- xoxc- xoxd-"""
_PREFIXED = re.compile(
    rf"(?:{'|'.join(map(re.escape, _STARTS.split()))}|SK(?=[0-9a-f]{{32}}$)|\d{{8,10}}:(?=AA))([\w+/=.-]{{20,}})",
    re.ASCII,
)
_LONG_WORD = re.compile(r"(?:(?<![\w\\])|(?<=\\[nrt]))[A-Za-z\d][\w~:.-]{23,}+(?:[+/][\w+/-]*+)?=*", re.ASCII)
_RANDOM_RUN = re.compile(r"(?<![A-Za-z\d])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}")


def _token_pattern(start: str, rest: str) -> re.Pattern[str]:
    """A token begins a word, or follows an escape such as `\\n` or `%3D`."""
    start = re.escape(start)
    return re.compile(rf"{start}(?:(?<!{_U}{start})|(?<=\\[nrt]{start})|(?<=%[0-9A-F]{{2}}{start}))({rest})")


_PATTERNS = [(kind, start, _token_pattern(start, rest)) for kind, start, rest in _TOKENS]
# Documentation fills a token with `xxxx` or words. Fewer than one real token in 100,000 has such a run.
_FILLER = re.compile(r"(?i)x{6}|0{12}|EXAMPLE|your[-_]|[-_]here$|placeholder|^(?:[a-z]{1,12}[-_]){3,}[a-z]{1,12}$")
_WEBHOOK = re.compile(
    r"hooks\.slack\.com/services/T\w+/B\w+/(\w{20,})|discord(?:app)?\.com/api/webhooks/\d+/([\w-]{60,})"
)
_KEY_LABEL = r"(?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY(?: BLOCK)?"
_KEY_BEGIN = re.compile(rf"-----BEGIN {_KEY_LABEL}-----")
_KEY_END = re.compile(rf"-----END {_KEY_LABEL}-----")
# Between the lines of a key there may be escapes, quotation marks, comment signs and headers.
_KEY_GAP = r"(?:[\s\"'>#*,]|\\++[nr]?|\+ |// |(?:Proc-Type|DEK-Info|Version|Comment): [^\r\n\\]{0,200})*+"
_KEY_LINES = re.compile(rf"(?:{_KEY_GAP}[A-Za-z0-9+/=]{{16,}}+(?:\\/[A-Za-z0-9+/=]*+)*+)++")
_KEY_TAIL = re.compile(rf"(?:{_KEY_GAP}(?:[A-Za-z0-9+/=]|\.\.\.)++){{0,3}}{_KEY_GAP}{_KEY_END.pattern}")


def formatted_secrets(text: str) -> Iterator[Secret]:
    """Each private key and provider's token in the text."""
    if "PRIVATE KEY" in text:
        yield from _private_keys(text)
    for kind, start, pattern in _PATTERNS:
        if start in text:
            for match in pattern.finditer(text):
                if not _FILLER.search(match[1][:300]):
                    yield Secret(*match.span(), kind)
    for word in _LONG_WORD.finditer(text):
        token = _PREFIXED.fullmatch(word[0].rstrip(".:"))
        if token and _RANDOM_RUN.search(token[1][:300]) and not _FILLER.search(token[1][:300]):
            yield Secret(word.start(), word.start() + token.end(), "token")
    if "hooks" in text:
        for match in _WEBHOOK.finditer(text):
            if not _FILLER.search(match[match.lastindex or 0][:300]):
                yield Secret(*match.span(match.lastindex or 0), "webhook")


def _private_keys(text: str) -> Iterator[Secret]:
    """A key that was cut short has no last line. Code that only names the first line holds no key."""
    for begin in _KEY_BEGIN.finditer(text):
        if lines := _KEY_LINES.match(text, begin.end()):
            yield Secret(begin.start(), (_KEY_TAIL.match(text, lines.end()) or lines).end(), "private_key")
