"""The English and German phrases that show what a sentence does. `Phrases` explains the notation."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Generic, Literal, TypeVar

T = TypeVar("T")


class _Node(Generic[T]):
    __slots__ = ("children", "labels")

    def __init__(self) -> None:
        self.children: dict[str, _Node[T]] = {}
        self.labels: set[T] = set()


class Phrases(Generic[T]):
    """Phrases are parted by `;` or lines.

    In one, `a|b_c` is "a" or "b c", `a?` may be absent, `*` is any word, and `^` and `$` are the sentence's ends.
    """

    def __init__(self, table: Mapping[T, str]) -> None:
        self._root = _Node[T]()
        for label, phrases in table.items():
            for phrase in filter(str.strip, re.split(r"[;\n]", phrases)):
                for choice in product(*map(_choices, phrase.split())):
                    self._add(" ".join(choice).split(), label)

    def _add(self, words: list[str], label: T) -> None:
        node = self._root
        for word in words:
            node = node.children.get(word) or node.children.setdefault(word, _Node())
        node.labels.add(label)

    def find(self, words: Sequence[str]) -> set[T]:
        """The labels of the phrases that occur."""
        found: set[T] = set()
        padded = ["^", *words, "$", ""]
        first = self._root.children
        paths = [(first[word], at) for at, word in enumerate(padded, 1) if word in first]
        for node, at in paths:
            found |= node.labels
            if following := node.children.get(padded[at]):
                paths.append((following, at + 1))
            if "*" in node.children and at < len(padded) - 2:
                paths.append((node.children["*"], at + 1))
        return found


def _choices(slot: str) -> list[str]:
    return slot.removesuffix("?").replace("_", " ").split("|") + [""] * slot.endswith("?")


Cue = Literal[
    "ask", "standing", "order", "noted", "taste", "limit", "lasting", "decided", "choice", "chose", "reason",
    "explains", "proposal", "accepts", "objects", "reversal", "unsure", "passing", "idiom", "pointer", "pastes",
    "todo", "promise", "agenda", "obstacles", "blocked", "risk", "trouble", "done", "over", "undone", "offer",
    "narrates", "personal", "dated", "reminder", "musing", "courtesy", "purpose", "infinitive", "overturns",
    "here", "likes", "contrast", "fiction", "dropped", "failing", "passes", "has",
]  # fmt: skip

_DO = (
    "add|fix|write|create|make|build|implement|update|change|remove|delete|refactor|rename|move|run|check|find|show"
    "|help|explain|tell|give|list|review|set|migrate|investigate|debug|plan|draft|translate|summarise|summarize"
    "|convert|generate|send|book|cancel|look|install|upgrade|deploy|continue|finish|port|test|compare|describe|replace"
)
_MACH = (
    "schreib|schreibe|erstelle|erstell|mach|mache|füge|baue|bau|ändere|entferne|lösche|prüfe|zeig|zeige|hilf|erkläre"
    "|gib|finde|implementiere|aktualisiere|behebe|übersetze|plane"
)
_STYLE = (
    "use|answer|reply|respond|write|run|keep|put|add|ask|commit|push|send|give|include|show|format|address|call"
    "|contact|email|touch|edit|change|modify|delete|mention|suggest|deploy|merge|log|store"
)
_KIN = (
    "wife|husband|partner|son|daughter|mother|father|mom|mum|dad|sister|brother|boss|manager|dog|cat|girlfriend"
    "|boyfriend|kids|children|parents"
)
_SYSTEM = (
    "project|repo|repository|codebase|app|api|backend|frontend|service|database|db|server|servers|cluster|team|company"
    "|ci|pipeline|production|prod|staging|site|shop|office|stack|monorepo"
)
_LATER = "tomorrow|later|next_time|next_week|next_session|on_monday|on_tuesday|on_wednesday|on_thursday|on_friday"
_PAST = (
    "added|fixed|wrote|written|created|implemented|updated|removed|deleted|renamed|migrated|deployed|merged|sent"
    "|shipped|released|published|booked|paid|called|emailed|submitted|reviewed|rotated|renewed|installed|upgraded"
    "|refactored|configured|replaced|built|ran|tested|documented|issued|refunded|processed|approved|granted|signed"
    "|bought|ordered|filed|pushed|committed|changed|moved|switched|enabled|disabled|bumped|set_up|cleaned|backfilled"
)

_TABLE: dict[Cue, str] = {
    "ask": f"""^ {_DO}; ^ {_MACH}; can|could|would|will you; i|we want|need|would_like; help me|us; goal|task|aim is|:
        i|we am|are trying|looking|planning|working; ^ let us {_DO}; kannst|könntest du; können|könnten sie
        ich|wir möchte|möchten|will|wollen|brauche|brauchen|suche; ziel ist|:""",
    "standing": f"""from now|here on; going forward; in the? future , ; ^ in the? future; as a rule; by default ,
        for|in all future; in|for future sessions|chats|answers|replies|emails|messages|commits|prs
        i|we really|much|strongly|generally|usually|do|always|also? prefer; my preference is
        i|we would always|much? rather; you should|must always|never; ^ whenever|every_time|any_time you|i_ask|we
        we always|never {_STYLE}|squash|release|ship|pin|work; i always|never|only use|want|eat|drink|fly|work|take|book
        i always|never like|buy|travel|write|drive; ^ call|address me * $; ^ call|address me * ,; address me as
        i do not ever want; i like|want my|your|all? answers|replies|responses|summaries|explanations; i like it when
        should|must always|never; , always|never {_STYLE}; : always|never; our|house|team rule|convention|policy is|:
        please always|never; ab sofort|jetzt; von nun|jetzt an; in zukunft; künftig; zukünftig; grundsätzlich
        ich|wir bevorzuge|bevorzugen; bevorzuge ich; ich * *? lieber; bitte immer|nie|niemals; nenn|nenne mich
        antworte|verwende|nutze|benutze|schreib|schreibe|gib|sprich|committe|pushe|führe *? *? immer|nie|niemals|stets
        wir nutzen|verwenden|deployen|schreiben|mergen immer|nie; sie mich *? immer|nie|nur; duz|duze mich
        ^ keep your|all|the? answers|replies|responses|explanations|summaries|commits|commit_messages; , always $
        ^ when you write|answer|reply|make|create|add|commit|review|give|suggest|send; i|we want all|every|each new
        without asking|checking_with; i|we want every|each; sieze|siez|duze|duz mich; jedes mal; remember to always
        our? coding|code style|convention is; we do not use|allow|support; ^ no more emojis|comments|apologies
        in all|any of? your|our answers|replies|responses|messages|emails; ^ only call|contact|email|text me
        my preferred
        i do not want any|you_to_ever""",
    "order": f"""^ always|never; ^ immer|nie|niemals; ^ do not ever; ^ make sure to|you always|never
        ^ stop using|adding|suggesting|putting|apologising|apologizing; ^ only ever {_STYLE}; ^ prefer
        ^ remember to always|never""",
    "noted": """^ remember that|,|:|i|my|we|our|the; ^ keep|bear in mind; for future reference; for the record
        ^ note for the future; ^ merk|merke dir; ^ denk|denke daran , dass; ^ do not forget that""",
    "taste": """my favourite|favorite * *? is|are; i hate|dislike|can_not_stand; i am a|not_a big|huge? fan of
        i do not like|eat|drink; ich hasse|mag; ich esse|trinke kein|keine|keinen""",
    "here": """in|for|across|throughout this|our|the_whole repo|repository|project|codebase|team; in diesem projekt|repo
        in tests|commits|commit_messages|comments|production|prs|your_answers|your_replies; around here""",
    "likes": "^ i really|absolutely|also? love|enjoy|like; ^ ich liebe",
    "limit": f"""must; ^ do not; ^ avoid|only|no_more_than|ensure|make_sure|keep; has|have|needs to be|stay|work|fit
        at most|least; no more|later than; deadline|budget|limit|maximum is|of|:; not allowed|exceed; is|are required
        should not; can not change|use|exceed|afford; without changing|breaking|touching; , do not {_STYLE}; due by|on
        darf|dürfen; muss|müssen; höchstens; mindestens; spätestens; maximal; frist; auf keinen fall; ^ kein|keine""",
    "lasting": f"""my name|birthday|timezone|time_zone|address|native_language|job|role|pronouns is|are; i was born
        i|we live in|on|near|with; i work at|as|for|in|from|remotely|nights|part; i|we am|are based in; i grew up in
        i am|am_also a|an; i am *? allergic|vegetarian|vegan|diabetic|colourblind|colorblind|dyslexic|coeliac|celiac
        i am *? intolerant|married|retired|pregnant|blind|deaf|handed; i am * years old; i|we own|speak|teach|study
        i|we have a|an|one|two|three|four|2|3|4 *? kids|children|son|daughter|sons|daughters|dog|dogs|cat|cats|allergy
        i have got? diabetes|asthma|adhd|dyslexia|coeliac|celiac|arthritis|migraines|epilepsy
        my {_KIN} *? is|are allergic|called|named|vegetarian|vegan|a|an
        my {_KIN} *? lives|live|works; my {_KIN} name is; i|we just|recently|have? moved to; i|we run|manage|lead a|an
        our|this *? {_SYSTEM} uses|use|runs|run|lives|targets|supports|requires|deploys|has_to
        our|the|this *? {_SYSTEM} is|are hosted|written|built|deployed|based|called; our *? {_SYSTEM} is|are on|in|a
        the *? {_SYSTEM} uses|runs_on|runs_in|lives|listens|targets; ^ we use|deploy|host|release|support|sell|bill
        ^ i use|drive; ^ we are a|an|on; our fiscal|financial year; my *? account|customer|member number|id is
        ich heiße|wohne|lebe|studiere; ich arbeite bei|als|für; wir wohnen|leben|nutzen|verwenden|deployen|hosten
        ich bin *? *? allergisch; ich bin vegetarier|vegetarierin|veganer|veganerin|verheiratet|diabetiker|von_beruf
        ich bin * jahre alt; mein name ist; ich habe eine|einen|zwei|drei kinder|tochter|sohn|hund|katze|katzen|töchter
        unser|unsere * läuft|laufen|nutzt|verwendet|liegt; mein|meine frau|mann|tochter|sohn heißt|arbeitet|wohnt
        i|we am|are on|subscribed_to the|a * plan|tier|tariff; my {_KIN} is|turned * years|$; i|we have been a|an
        * owns|maintains the *? *? service|repo|module|pipeline|package|api|project; i|we am|are from
        we have * employees
        we are a team; i am the *? *? owner|lead|manager|maintainer|admin|founder; my *? username|handle|email|phone is
        our *? *? {_SYSTEM} is called|named; the *? *? {_SYSTEM} only? supports|requires
        leaves|runs|happens|meets every""",
    "has": "^ i|we have|drive|own a|an; ^ ich bin",
    "decided": """we|i|team|they have|has|had|finally|also|all? decided|agreed|settled_on|opted; ^ decision :|is
        ^ decided; the|our|final decision is|was|:; it was decided|agreed; we chose|picked|went_with|have_chosen
        we are going|sticking with; we will go|stick|stay with; let us go|stick|stay with; entschieden; beschlossen
        geeinigt; ^ entscheidung; wir nehmen; wir bleiben bei; nehmen wir; bleiben wir bei""",
    "choice": """let us use|switch|keep|move|pick|take|drop|store|put; ^ use|switch|pick|go_with|stick_with
        we will|are_going_to use|switch|keep|move|take|drop|store|ship|host; we are using|switching|moving|dropping
        i will go|stick|stay with; i will take|use; i am going|sticking with; i chose|picked|went_with
        we switched|moved|dropped; ^ change of plan|plans; lass|lasst uns; wir wechseln|steigen; ich nehme""",
    "chose": """i|we have? chose|chosen|picked|opted|decided|went_with|settled_on; ^ chose|opted|went_with
        i|we have? used|kept|switched|picked *? *? *? *? instead|rather|over; i have? switched to; entschieden
        gewählt""",
    "contrast": "rather than; instead of; statt; anstatt",
    "reason": """because; since it|we|they|the|that|our|i|you|there|this|its|your; so that|we|it; due to; as it|they
        the reason; given that; otherwise; , since|as; which avoids|keeps|means|saves
        weil; , da|denn|damit; wegen; sonst; aufgrund; der grund""",
    "purpose": "to avoid|prevent|keep|save|reduce|cut|stay; um *? *? *? zu",
    "infinitive": "decided|chose|chosen|opted|agreed|going|is|not|have|need|want to avoid|keep|save|reduce|cut|stay",
    "explains": """^ because|reason|otherwise|it|they|that_way|that_is_because|the_reason|mainly|mostly|its
        ^ this|that avoids|keeps|saves|means|lets|gives; ^ we already|need|do_not|can_not|have_no; too *; cheaper
        faster; simpler; safer; ^ weil|grund|der_grund|denn|sonst|es|das_ist|das_spart|so; günstiger; schneller""",
    "proposal": """i would? suggest|recommend|propose; i would use|go_with|pick; we should|could; my recommendation
        ^ how|what about; ^ shall|should we; ich schlage|empfehle|würde; wir sollten|könnten; mein vorschlag
        is|would_be the|a better|best|right|simplest|safest fit|choice|option|approach|fix; i would opt|choose""",
    "accepts": """^ yes|yep|yeah|agreed|sure|ok|okay|perfect|deal|fine|approved|lgtm $|,|do|go|let|please
        sounds good|great|right; go ahead; ^ do it|that; let us do|go_with it|that; go with it|that; good idea|call
        makes sense; works for me; ^ ja|einverstanden|gut|passt|genau; machen wir; mach das; klingt gut; gute idee""",
    "objects": """but; no; not; instead; rather; however; wait; think about; maybe; later; thanks|thank $|you
        aber; nein; nicht; lieber; vielleicht""",
    "reversal": """^ actually; instead; after all; no longer; any more; anymore; changed my|our mind; scratch that
        change of plan|plans; on second thought|thoughts; switch|switching|switched; ^ correction; revert; stattdessen
        doch; nicht mehr; planänderung; wechseln; statt""",
    "overturns": """instead $|,|:|because; scratch that; change of plan|plans; changed my|our mind; after all $|,
        on second thought|thoughts; stattdessen; planänderung; doch lieber|nicht""",
    "unsure": """^ if|suppose|imagine|assuming|say|pretend|unless|what_if|hypothetically; maybe; perhaps; might
        probably; possibly; i wonder|wish|guess|hope; not sure|decided|yet_decided; let us say; it|that would be
        would have
        i am thinking|considering|wondering; if i|we were|had|ever|have; whether; act as; role play; roleplay
        you are a|an
        he|she|they|someone said|says|wrote|told; ^ wenn|falls|angenommen|stell_dir; vielleicht; eventuell; wäre
        hätte; nicht *? entschieden; ob""",
    "musing": "i think i; i guess|suppose; i am leaning; i will definitely|try|make_sure; ich glaube|denke , ich",
    "passing": """for now|today|the_moment|the_time_being; this time|once|one|session|chat|conversation|task|morning
        right now; today; tonight; at the moment; just here|once; temporarily; in|for this pr|file|case|answer|reply
        for this email|letter|post|essay|trip; erstmal; vorerst; diesmal; heute; fürs erste; gerade; im moment""",
    "idiom": """never mind|thought|knew|heard|seen|been|had|tried|said|got|give_up|gets|too|again_$|forget
        always here|happy|glad|good|great|nice|a|the|been|wanted|there|fun|love
        i am a bit|little|lot|huge|fan|mix|mess|tad
        ^ immer noch|wenn|wieder; ^ nie gehört; remember that time|day; do not worry|know|think|get|hesitate|mind
        must be|have|feel so|been|great|amazing|tough|hard|a|nice|really|felt; keep it|up|going|me_posted; call me back
        at least i|you|we|it; picked *? up; am a part|total; have been a fan; rather not $|say; i must say|admit""",
    "pointer": """that|this|these|those one|ones|file|function|line|approach|option|way|version|idea|error|bug|part
        the first|second|third|last|other|same one|option|approach|version|idea; the former|latter|above
        option a|b|c|1|2|3; like this|that; diese datei|funktion|variante|option; die erste|zweite variante|option
        the other|same *; ^ either; ^ both""",
    "fiction": "a|an short|funny|bedtime? story|poem|song|dialogue|screenplay; roleplay; role play; pretend; gedicht",
    "pastes": """translate; proofread; rewrite; rephrase; paraphrase; summarise; summarize; summarized; the following
        here is|are the|a|an|my|what|some|his|her|their; wrote|says|said|reads|sent|sent_me|sent_this :; below
        this email|text|message|letter|article|post|paragraph|review|note|log|draft|readme|ticket; pasted; übersetze
        korrigiere; folgende|folgenden|folgender|folgendes; hier ist; schrieb|schreibt; fasse""",
    "todo": f"""still need|needs|have_to|has_to|must|to_do|todo|missing|open|pending|outstanding
        ^ todo|to_do|next_step :|is
        ^ next|remaining|left|pending|open|follow_up :; the|our next step is|will
        remains to do|be_done; left to do; ^ next|after_that ,? i|we need|have to; ^ next|after_that ,? i|we must
        what is left|remaining is; the only thing left; remaining work; open question is|:
        i|we have not yet? {_PAST}|run|done|finished|touched|started|verified|checked
        i|we did not yet? {_DO} *? *? *? *? yet; not yet? been? implemented|done|written|tested|migrated|updated yet
        not yet been? implemented|done|written|tested|migrated|updated; i|we did not get to_the|around_to
        still a todo|stub
        ^ {_LATER} ,? we|i|let will|need|should|have|must|us; leave *? *? *? *? for|until {_LATER}
        muss|müssen *? *? noch; fehlt|fehlen noch; steht|stehen noch; noch offen|zu; ^ nächster schritt; ^ offen :
        ^ morgen müssen|machen|muss
        ^ next up; ^ todo; the remaining * *? *? need|needs|are|is; ^ als nächstes muss|müssen; the|a next step would be
        is|are not yet? handled|supported|covered|wired|hooked|finished|set|in_place
        they|team|i|we|someone|colleague|technician|specialist will contact|email|call|get_back_to|follow_up_with you
        come|circle back to * *? *? *? later
        ^ left|remaining to; is|are still untested|unfinished|hardcoded|stubbed; i|we have yet to; ^ pending""",
    "reminder": "remind me to|about; ^ do not forget to; ^ remember to; erinnere mich; ^ vergiss nicht",
    "promise": f"""{_LATER}; within * *? hours|days; by tomorrow|monday|tuesday|wednesday|thursday|friday; morgen
        nächste woche; innerhalb von; in a follow up""",
    "agenda": """^ next|remaining|open|outstanding|pending steps|work|items|tasks|issues? :|$; ^ todo|todos|to_do :|$
        still to do; left to do; what is left; what remains; ^ still open|missing|needed; ^ not done; follow ups
        still need to :; ^ for? tomorrow|next_session|next_time :; nächste|nächsten schritte; noch offen|zu
        ^ offen|offene_punkte :|$""",
    "obstacles": "^ blockers|blocker|blocked|blocked_on|blocked_by|blockiert :|$",
    "blocked": f"""is|are|am|still|remains|currently blocked; ^ blocked on|by|:|until; ^ blocker :|is; the blocker is
        am|are|is|still waiting on|for; ^ waiting on|for; am|are|still stuck on the|a; can not * *? *? *? *? until
        can not proceed|continue; could not * *? *? *? because; still fails|failing|fail|broken|crashes|red
        i|we do not have the? permission|credentials|write_access|admin_access|push_access
        i|we do not have access to the|your|our *? {_SYSTEM}|bucket|registry|logs|dashboard; blockiert
        warten|warte|wartet *? auf
        schlägt|schlagen *? noch|weiterhin fehl; komme|kommen nicht weiter
        kann|können ich|wir nicht weitermachen; can not be *? until|without; i|we can not * *? *? *? without
        is|are blocking; blocks the|us|me; needs|need|requires|awaiting *? approval|sign_off""",
    "risk": """risk|risks|risky; ^ warning|caution|careful|caveat; could|might|may|will break|fail|lose|corrupt|exceed
        data loss; worried|concerned that; not backed up; irreversible; risiko; achtung; vorsicht; gefahr""",
    "trouble": """error|errors|fails|failing|failed|broken|crashes|crashing|bug|down|slow|stuck|outage|wrong|problem
        not work|working|arrived; times|timing out; fehler; kaputt; funktioniert nicht; stürzt""",
    "done": f"""^ {_PAST}; i|we have? just|also|already|now|finally? {_PAST}; has|have now? been {_PAST}
        is|are|was|were now|all|already? {_PAST}; ,|and {_PAST}; now pass|passes|passing|works|work|green
        pass|passes|passing|works|green now|again; tests pass|passed; behoben; hinzugefügt; geschrieben; erstellt
        aktualisiert; implementiert; entfernt; verschickt; gesendet; gebucht; bezahlt; migriert; gemergt; umgestellt""",
    "over": """is|are|was|were|been now|all|already|finally? done|finished|complete|completed|resolved|sorted|unblocked
        ^ all? done|finished|completed|resolved
        i|we have? just|also|already|finally? finished|completed|resolved|received
        is|are|was cancelled|canceled|dropped|obsolete; we dropped|scrapped|cancelled; arrived; came through; : done
        i|we finally|just? got the|access; took care of; erledigt; fertig; abgeschlossen; gestrichen; angekommen
        hat sich erledigt
        is|are now? in_place|live|merged|working_now|taken_care_of; approved|granted the|our|my|us|it; got approved
        ^ closed; has|have landed; went out|live|through""",
    "dropped": """no longer need|needed|necessary|blocked|relevant; not need|needed *? *? *? *? anymore|any_more
        ^ drop|scrap|forget|cancel the|about; we will not do|be_doing|need|bother; we are not doing|going_to_do
        no need to|for; we can drop|close|forget; brauchen *? *? *? nicht mehr; nicht mehr nötig; entfällt""",
    "failing": "fails|failing|fail|red|broken; fehl",
    "passes": """all|the? *? tests|checks|suite now|all|are? pass|passes|passed|passing|green; everything passes
        ci|build is? now? green|passes; tests *? grün|bestehen""",
    "undone": """not; never; nothing; none; almost; nearly; partly; partially; half; once; when; until; if; will; should
        must; need|needs to; started; tried; trying; yet; still; except; only; nicht; noch; fast; sobald; wenn; muss
        müssen; wird; soll; teilweise""",
    "offer": """let me|us know; feel free; if you would|want|need|like|have|wish|prefer; would you like; want me to
        happy|glad|here to help; hope this|that|you; anything else; good luck; i can also; you can|could|may|might
        you are welcome; as an ai; language model; real time; thank|thanks you? for; i apologize|apologise; sorry
        sag|sagen *? bescheid
        access to *? *? *? *? *? *? information
        wenn du|sie *? möchtest|möchten|willst; gern geschehen""",
    "courtesy": "thanks; thank; bye; goodbye; cheers; helpful; appreciate; that is all; danke; tschüss",
    "narrates": """^ let me; ^ now|first|next|then|finally ,? let|i_will|i_need|i_am; i will now|first|start|help|check
        i will read|look|run|take; ^ i am going to; ^ i need to; ^ here is|are; ^ ich schaue|lese|prüfe; ^ lass mich""",
    "personal": "i; my; we; our; ich; mein; meine; wir; unser; unsere",
    "dated": """yesterday; ago; tomorrow; last|next week|month|year|weekend|night|summer|friday; gestern; letzte|letzten
        monday|tuesday|wednesday|thursday|friday|saturday|sunday; two|three|four|five|six|seven|eight|nine|ten""",
}

cues_in = Phrases(_TABLE).find
