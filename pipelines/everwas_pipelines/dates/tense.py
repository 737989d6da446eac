"""What the verbs of a statement say about its time. All but `is_ongoing` expect plain, lower-case text."""

import re

from everwas_pipelines.dates.mentions import plain
from everwas_pipelines.dates.periods import SEASON, UNIT


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b")


_CHANGED = (
    r"joined|moved|relocated|switched|migrated|started|began|begun|became|left|quit|resigned|retired|stopped"
    r"|married|divorced|adopted|bought|sold|hired|promoted|appointed|elected|renamed|replaced|upgraded|downgraded"
    r"|changed|transferred|took over|taken over|gave up|given up|took up|stepped down|broke up|split up|signed"
    r"|launched|released|opened|closed|founded|acquired|died|passed away|graduated|enrolled|cancell?ed|dropped"
    r"|raised|lowered|increased|reduced|removed|added|enabled|disabled|deprecated|decided|chose|installed|deployed"
    r"|fired|laid off|shut down|got (?:engaged|a new)|went (?:live|vegan|vegetarian)|turned \d+"
    r"|(?:um|ein|aus)?gezogen|zog(?:en)?|gewechselt|wechselten?|angefangen|begonnen|begann(?:en)?|geworden"
    r"|gekündigt|kündigten?|verlassen|verließ|aufgehört|geheiratet|heirateten?|[gv]er?kauft|kauften?|übernommen"
    r"|übernahm|eingestellt|befördert|ernannt|umgestellt|umgestiegen|umbenannt|ersetzt|migriert|geändert|erhöht"
    r"|gesenkt|beigetreten|gegründet|eröffnet|gestorben|starb|adoptiert|entschieden|eingeführt|abgeschafft"
)
_CHANGE = _words(_CHANGED)
_PAST = _words(
    rf"{_CHANGED}|[a-z]{{2,}}(?<!e)ed|agreed|(?:was|were|had|did)(?:n't)?|been|went|got|took|made|met|ran|saw"
    r"|came|gave|won|lost|broke|fell|flew|drove|wrote|sent|spent|paid|found|told|said|ate|built|held|sat|spoke|felt"
    r"|taught|brought|caught|slept|swam|sang|heard|threw|kept|grew|led|rode|woke|forgot|born|rang|drank|wog|erschienen"
    r"|war(?:en)?|hatten?|wurden?|ging(?:en)?|kam(?:en)?|fuhr(?:en)?|flog(?:en)?|traf(?:en)?|gab|fand|fiel|lief"
    r"|(?:leb|wohn|arbeite|mach|sag|besuch|starte|ende|studier)ten?"
)
_GERMAN_PERFECT = re.compile(
    r"\b(?:habe?|hat|haben|bin|ist|sind) .*\b(?!geplant)(?:\w*ge\w{3,}(?:t|en)|\w+iert|(?:be|ver|er|ent)\w{3,}(?:t|en))"
    r"(?:[.,!;]|$)"
)
_FUTURE = _words(
    r"(?<!his )(?<!her )(?<!my )will|\w+'ll|won't|shall|going to|gonna|plan(?:s|ning)? to"
    r"|intends? to|wants? to|hopes? to|about to"
    r"|wird|werden?|wollen|möchten?"
)
_PRESENT_PASSIVE = re.compile(r"\b(?:is|are|am|be|being|gets?|getting) (?:\w+ly )?\w+ed\b")
_PERFECT = re.compile(
    r"(?:\b(?:has|have)(?:n't)?|'ve|'s)(?: (?:not|now|never|already|\w+ly))? "
    r"(?:been|had|known|kept|held|led|run|taught|driven|worn|seen|spoken|eaten"
    r"|(?!booked|reserved|scheduled|planned|signed)\w+ed)\b"
)
_OVER = _words(
    r"used to|formerly|previously|originally|initially|at first|first (?:moved|joined|started)|once|back then"
    r"|at the time|briefly|temporarily|until|till|had(?:n't)? (?:been|\w+ed)|as an? (?:child|kid|teen|teenager"
    r"|student|boy|girl|baby)|when \w+ (?:was|were)|grew up|childhood|back in|before \w+ing|then|later|afterwards"
    r"|(?:but|and|though|although) (?:\w+ ){0,3}(?:now|since|left|quit|back|returned|reverted|sold)|and back"
    r"|stayed|lasted|reverted|rolled (?:it )?back"
    r"|früher|damals|ehemals|ursprünglich|zunächst|vorübergehend|bis|danach|dann|später"
    r"|als (?:kind|student(?:in)?|jugendlicher?)|als \w+ \w+ war|(?:aber|und) (?:\w+ ){0,3}(?:jetzt|inzwischen|wieder)"
)
_FOR_A_WHILE = _words(
    rf"(?:for|für) (?:[\w-]+ ){{1,3}}(?:{UNIT}|{SEASON}|while|hours?|minute[sn]?|stunden?|semesters?)"
    r"|(?:closed|left|opened|started) (?:\w+ )?(?:early|late)|stopped (?:by|at|in|over)|dropped (?:\w+ ){0,2}(?:off|by)"
)
_UNSURE = _words(
    r"if|unless|would|could|should|might|may have|maybe|perhaps|probably|supposed(?:ly)?|allegedly"
    r"|falls|wenn|würden?|wären?|hätten?|sollten?|vielleicht|angeblich|wohl"
)
_NOT_DONE = _words(
    r"not|never|nobody|no one|\w+n't|almost|nearly|planned|wanted|tried|considered|said|told|mentioned|heard"
    r"|learn(?:ed|t)|found out|thought|asked|announced|nicht|nie|kein\w*|beinahe|fast|wollten?"
    r"|sagten?|gesagt|erzählte?|erfahren"
)
_ONGOING = _words(
    r"(?<!stand )(?<!stood )(?<!sit )(?<!sat )still(?! (?:life|water)\b|[,.]|$)|currently|presently|at present"
    r"|at the moment|right now|these days|nowadays|for now|ongoing|in progress|under ?way|continues? to"
    r"|(?:is|are|am|\w+'(?:m|re|s)|(?:has|have|\w+'ve) been) (?:now )?(?:work|learn|study|build|liv|train|read|writ"
    r"|wait|look|develop|investigat|prepar|recover|stay|tak|us)ing"
    r"|immer noch|noch immer|derzeit|zurzeit|zur zeit|momentan|aktuell|im moment|weiterhin|nach wie vor"
    r"|in arbeit|arbeite[tn]? gerade"
)
_ENDED = _words(
    r"no longer|any ?more|nicht mehr|(?:not|\w+n't) (?:currently|ongoing|in progress)|(?:was|were) (?:still|ongoing)"
    r"|(?:war|waren) (?:\w+ )?(?:immer noch|noch immer)"
)


def is_ongoing(text: str) -> bool:
    """Whether the text says, with no date, that something still goes on."""
    text = plain(text)
    return bool(_ONGOING.search(text)) and not _ENDED.search(text)


def is_future(text: str) -> bool:
    return bool(_FUTURE.search(text))


def is_past(text: str) -> bool:
    return bool(_PAST.search(_PRESENT_PASSIVE.sub("", text)) or _GERMAN_PERFECT.search(text))


def is_perfect(text: str) -> bool:
    """Whether it reaches up to now, as "has lived" does and "lived" does not."""
    return bool(_PERFECT.search(text) or _GERMAN_PERFECT.search(text))


def is_history(text: str) -> bool:
    return bool(_OVER.search(text))


def is_unsure(text: str) -> bool:
    return bool(_UNSURE.search(text))


def is_lasting_change(text: str) -> bool:
    """Whether it tells of a change that took place. "Worked" and "visited" change nothing."""
    changed = _CHANGE.search(_PRESENT_PASSIVE.sub("", text))
    return bool(changed) and not (_NOT_DONE.search(text) or _FOR_A_WHILE.search(text))
