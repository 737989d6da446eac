"""Tell the kind of a memory from the words of its English or German text."""

import re

from everwas.models.base import Kind

# What a text is about shows at its start.
_OPENING = 600
_CUES: dict[Kind, str] = {
    "session_summary": r"^(?:session (?:summary|recap)|summary of (?:the|this) session|sitzungszusammenfassung)",
    "conversation_turn": r"^(?:user|assistant|human|nutzer|assistent)(?=:)",
    "note": r"^(?:note|notiz|erinnerung|merke)(?=:)|to-?do(?=:)|^to-?do|reminder|remind me|note to self|remember to"
    r"|(?:don't|do not) forget|(?:i|we) (?:still )?(?:need|have) to|^(?:need to|follow up|make sure)"
    r"|nicht vergessen|vergiss nicht|denk daran|erinnere mich|(?:muss|müssen) noch",
    "hypothesis": r"hypothesis|maybe|perhaps|probably|possibly|presumably|might|(?:may|could) (?:be|have)|suspects?"
    r"|(?:i|we) (?:think|guess|wonder)|my (?:guess|theory)|likely|hypothese|vielleicht|vermutlich|wahrscheinlich"
    r"|möglicherweise|vermute[nt]?|vermutung|könnten?|ich glaube",
    "decision": r"decided|decides?|^decision|chose|chosen|opted|settled on|agreed (?:to|on|that)|(?:went|going) with"
    r"|(?:we'll|we will) (?:use|go with)|entschieden|entschied|beschlossen|beschloss|^entscheidung|geeinigt",
    "preference": r"prefers?|preferred|preference|favou?rites?|likes|(?:i|we|they|n't|not|really) (?:like|love|enjoy)"
    r"|(?:don't|doesn't) (?:like|enjoy)|loves|enjoys|dislikes?|hates?|can't stand|(?:would|i'd) rather|fan of"
    r"|bevorzug(?:e|t|en)|lieblings\w+|mag|mögen|lieb(?:e|t)|hass(?:e|t)|lieber|am liebsten|gerne?",
    "emotional": r"(?:feels?|felt|feeling) (?:\w+ )?(?:good|bad|great|down|awful|guilty|hurt)|happy|sad|angry|anxious"
    r"|worried|excited|frustrated|proud|scared|afraid|nervous|stressed|overwhelmed|grateful|lonely|upset|thrilled"
    r"|disappointed|relieved|heartbroken|furious|glücklich|traurig|wütend|besorgt|frustriert|stolz|angst|nervös"
    r"|gestresst|dankbar|einsam|enttäuscht|erleichtert|freue? mich|freut sich",
    "milestone": r"milestone|launched|shipped|released|went live|graduated|promoted|got (?:married|engaged)"
    r"|for the first time|(?:reached|hit) \d+|meilenstein|veröffentlicht|befördert|geheiratet|zum ersten mal",
    "outcome": r"fixed(?! (?:at|rate|price))|resolved|solved|succeeded|resulted in|turned out|paid off"
    r"|^(?:result|outcome)|(?:it|that|fix) worked|(?:tests?|exam|audit) passed|passed (?:the|her"
    r"|his|my)|improved|reduced|completed"
    r"|behoben|gelöst|^ergebnis|bestanden|geklappt|führte zu|abgeschlossen",
    "problem": r"problems?|bugs?|errors?(?! (?:rate|budget|tracking))|issues? with|broken|crash(?:es|ed|ing)?"
    r"|fail(?:s|ed|ing|ure)?|outage|leak(?:s|ing)?|flaky|blocked|stuck|times out|timing out|trouble"
    r"|(?:not|\w+n't) work(?:ing)?(?! (?:at|for|on|in|from|with)\b)|probleme|fehler|kaputt|defekt|stürzt|abgestürzt"
    r"|fehlgeschlagen|schlägt fehl|ausfall|ausgefallen|funktioniert nicht",
    "observation": r"noticed|observed|seems?|appears? to|looks like|tends? to|apparently|bemerkt|beobachtet"
    r"|aufgefallen|scheint|offenbar|anscheinend",
    "event": r"yesterday|ago|last (?:night|week|weekend|month|year)|tomorrow|tonight|this morning|attended|visited|met"
    r"|went to|joined|moved (?:to|into)|travell?ed|flew|bought|happened|took place|celebrated|adopted"
    r"|(?:vor)?gestern|letzte[ns]? (?:woche|monat|jahr)|besucht|getroffen|umgezogen|gezogen|gekauft|gefeiert"
    r"|(?:was|were|been|got) (?:moved|elected|hired|appointed|increased|raised|lowered|removed|replaced|renamed|sold)"
    r"|(?<!is )(?<!are )(?:added|finished|replaced|switched|migrated|upgraded|started|resigned|quit|sold|lost|won|died)"
    r"|fand(?:en)? (?:\w+ ){0,6}statt|gewechselt|gekündigt|angefangen|verkauft|gestorben|gewonnen|verloren",
}
_PATTERNS = {kind: re.compile(rf"(?<![\w/-])(?:{cues})(?![\w/-])") for kind, cues in _CUES.items()}
# "Doesn't like" is still a preference and "not happy" a feeling, but "no problem" is no problem.
_DENIABLE: set[Kind] = {"decision", "milestone", "outcome", "problem", "observation", "event"}
_DENIED = re.compile(r"(?:\b(?:no|not|never|without|zero|kein\w*|nicht|nie|ohne)|n't) (?:\w+ ){0,2}$")
_OF_A_PROJECT = re.compile(
    r"\b(?:(?:this|our|the|dies\w+|unser\w*|im|das) (?:repo\w*|proje[ck]t\w*|codebase|app|service|team|package)"
    r"|here|hier|we|our|wir|unser\w*)\b"
    r"|[\w.-]{2,}/[\w.-]*\.\w|\b\w+/(?!\w)|\b\w{2,}\.(?:py|ts|tsx|go|rs|toml|ya?ml|json)\b",
    re.IGNORECASE,
)
_EVERYWHERE = re.compile(
    r"\b(?:(?:all|every|any|allen?|jede[mn]) (?:of |my |meinen? )*(?:proje[ck]t|repo)\w*"
    r"|everywhere|globally|überall)\b",
    re.IGNORECASE,
)
# Said of oneself, or of how the assistant should talk and write.
_OF_A_PERSON = re.compile(
    r"\b(?:I|me|my|ich|mir|mich|mein\w*|user (?:prefer|like|want|dislike|hate|love|does)\w*"
    r"|answers?|repl(?:y|ies)|respon(?:d|ses?)|explain|explanations?|apologi[sz]e|concise|brief|terse|verbose"
    r"|tone|emojis?|english|german|spelling|commit messages?|comments|docstrings?|type hints|tabs|spaces|indentation"
    r"|quotes|semicolons|ask (?:before|first)|antworte\w*|erkläre\w*|deutsch|englisch|kommentare)\b",
    re.IGNORECASE,
)


def detect_kind(text: str) -> Kind:
    """The first kind with a cue in the text, or "fact". Never raises."""
    text = " ".join(text[:_OPENING].lower().replace("’", "'").split())
    for kind, pattern in _PATTERNS.items():
        for cue in pattern.finditer(text):
            if kind not in _DENIABLE or not _DENIED.search(text, max(0, cue.start() - 40), cue.start()):
                return kind
    return "fact"


def is_personal(preference: str) -> bool:
    """Whether it goes wherever its owner goes. In doubt it stays in its project, where it can do no harm."""
    text = preference[:_OPENING]
    return bool(_EVERYWHERE.search(text) or (_OF_A_PERSON.search(text) and not _OF_A_PROJECT.search(text)))
