"""The extractor's word lists: what decides a name, and the wordings that yield a fact, with their predicates."""

from dataclasses import dataclass, replace

from everwas.text import FUNCTION_WORDS, Language, word_set

# Closed classes of words that decide what is a name, all in lower case.


MONTHS = word_set("""
    january february march april may june july august september october november december feb feb. aug aug.
    sep sept sept. oct oct. nov nov. dec dec. jan. januar februar märz mai juni juli oktober dezember
""")
TIMES = MONTHS | word_set("""
    monday tuesday wednesday thursday friday saturday sunday mondays tuesdays wednesdays thursdays fridays
    saturdays sundays mon tue tues wed thu thurs fri today tomorrow yesterday tonight am pm a.m. p.m. ad bc
    bce ce utc gmt cet est pst q1 q2 q3 q4 montag dienstag mittwoch donnerstag freitag samstag sonntag heute
    gestern
""")
INTERJECTIONS = word_set("""
    hey hi hello hiya heya yo howdy dear bye goodbye thanks thank thx cheers congrats congratulations sorry
    please wow woah whoa oh ooh ohh ah ahh aw aww awww oof ouch ugh oops yay yum hmm hm mmm um uh huh haha
    hahaha ha lol omg btw fyi imo tbh asap ok okay yes yeah yea yep yup nope nah gosh phew woohoo wowza yikes
    sure gonna gotta wanna lemme kinda anyways cya ttyl ps p.s. todo fixme tldr hallo moin servus tschüss
    danke bitte ja nein
""")
NEVER_NAMES = (
    FUNCTION_WORDS["en"] - {"don", "will"}
    | INTERJECTIONS
    | word_set("""
    although though however since unless whether whereas whenever wherever whatever whichever whoever upon
    among amongst within without despite unlike toward towards via per besides beside beyond across along
    around behind near throughout regarding according including thus therefore hence else every everyone
    everybody everything anyone anybody anything someone somebody something nobody nothing none another either
    neither many much several others shall must might cannot ca wo let maybe perhaps yet even still one two
    three four five six seven eight nine ten eleven twelve e.g. i.e. etc vs vs. no. n/a i'm im ive y'all true
    false null today yesterday tomorrow tonight
    """)
)
"""Words that are no name alone, and do not begin one at the start of a sentence."""

GENERIC = word_set("""
    tv dvd cd id ids pc diy faq phd ph.d. ba b.a. ma m.a. mba bsc msc mom mum dad grandma grandpa jr. sr. inc.
    ltd. ii iii iv vi vii viii ix kb mb gb tb kib mib gib ghz mhz usd eur note warning obe mbe cbe kbe frs ep
    lp t-shirt m.d. llc team year
""")
HONORIFICS = word_set("mr mr. mrs mrs. ms ms. dr dr. prof prof. sir dame rev. hon. herr herrn frau hr. fr.")
PROFESSIONS = word_set("""
    director writer author novelist actor actress singer songwriter singer-songwriter rapper musician artist
    composer producer filmmaker architect engineer designer developer businessman politician poet playwright
    journalist entrepreneur guitarist drummer chef historian physicist
""")
OFFICES = (
    HONORIFICS
    | PROFESSIONS
    | word_set("""
    ceo cto cfo coo cio ciso vp mp president chairman chairwoman chair manager founder co-founder minister
    chancellor governor senator sen. gov. mayor secretary professor doctor captain capt. colonel col.
    lieutenant lt. gen. general admiral major sergeant judge coach officer head lead uncle aunt king queen
    emperor empress prince princess pope bishop archbishop cardinal duke duchess count countess earl baron
    lord lady sultan präsident präsidentin kanzler kanzlerin könig königin kaiser
""")
)
OFFICE_MODIFIERS = word_set("vice prime chief executive senior deputy assistant managing grand former acting")
PARTICLES = word_set("de del della der den des di da do dos du la le van von zu ter ten bin ibn bint al el y af &")
TITLE_LINKS = PARTICLES | word_set("""
    of the a an and in on at to for from with by or is as over under into upon about without before after
    through 's ' n't : , - – ! und
""")

PEOPLES = word_set("""
    afghan african albanian algerian american anglo arab arabic argentine argentinian armenian asian
    australian austrian bangladeshi basque belgian bengali bosnian brazilian british buddhist bulgarian
    burmese byzantine canadian cantonese catalan catholic chilean chinese christian colombian croatian cuban
    czech danish dutch egyptian english estonian ethiopian european filipino finnish flemish franco french
    georgian german ghanaian greek hebrew hindi hindu hispanic hungarian icelandic indian indonesian iranian
    iraqi irish islamic israeli italian jamaican japanese jewish kannada kenyan korean latin latvian lebanese
    lithuanian malayalam malaysian mandarin marathi mediterranean mexican moroccan muslim nepali nigerian
    nordic norwegian pakistani persian peruvian philippine polish portuguese protestant prussian punjabi roman
    romanian russian scandinavian scottish serbian slovak slovenian soviet spanish swedish swiss syrian
    taiwanese tamil telugu thai turkish ukrainian urdu venezuelan vietnamese welsh yugoslav deutsch englisch
    französisch spanisch italienisch
""")
COMPASS = word_set("north south east west northern southern eastern western central middle native ancient old")

HEADS = {
    "organisation": word_set("""
    inc inc. ltd ltd. llc plc gmbh ag kg corp corp. corporation company co. group bank university college
    school institute academy foundation association society council committee party agency department ministry
    club fc f.c. team labs records studios pictures films press airlines airways motors industries systems
    band technologies orchestra army navy union league commission hospital museum entertainment universität
    """),
    "place": word_set("""
    city county district province state states kingdom republic island islands river lake sea ocean bay valley
    mountain mountains mount park street road avenue square bridge airport station township village region
    canyon beach coast desert forest castle palace cathedral municipality peninsula creek cemetery stadium
    """),
    "event": word_set("""
    war battle siege revolution festival conference summit olympics games cup championship championships
    marathon expo election tournament day week christmas easter halloween thanksgiving
    """),
    "tool": word_set("api sdk cli gateway server service engine proxy db framework editor browser"),
}
"""The type of a name that ends in one of these, or begins with one and "of"."""

TOOLS = word_set("""
    postgres postgresql mysql mariadb sqlite redis mongodb neo4j qdrant elasticsearch kafka rabbitmq nginx
    docker kubernetes k8s terraform ansible grafana prometheus jenkins git github gitlab jira linux ubuntu
    debian macos npm pnpm webpack vite eslint pytest mypy numpy scipy pytorch tensorflow django fastapi
    pydantic javascript typescript kotlin golang graphql grpc vim neovim emacs
""")
"""Names even in lower case."""
NAMESAKES = word_set("kafka jenkins django")
"""Tools whose name is also part of people's."""
LABELS = word_set("""
    error code ticket issue bug incident alert alarm fault warning exception status order invoice case task
    request build job host node rule fehler fehlercode auftrag rechnung störung
""")
"""Nouns that say what the code after them is, and are no part of it: "Error QX310"."""
CAPITALISED_TOOLS = word_set("""
    python java rust ruby swift react angular vue node flask rails spark pandas slack notion excel windows
    android chrome firefox safari figma celery helm vault sentry stripe redux ruff php perl sql html css json
    yaml
""")
"""Tools when capitalised, wherever they stand in the sentence."""
COMPONENTS = word_set("""
    api sdk cli ui db app svc service server client worker gateway proxy queue cache store lib core utils bot
    agent daemon backend frontend web dashboard pipeline scheduler indexer importer exporter router limiter
    runner manager controller operator plugin cluster prod staging dev repo config engine job sync auth admin
    portal parser js py
""")
"""A hyphenated word that ends in one of these is the name of a piece of software."""
PREFIXES = word_set("""
    self non pre post re co sub multi anti semi inter intra cross mid ex un de bi tri full half in on off out
    per well high low long short real third first single all open end mini micro mega super ultra meta pro neo
    vice built client customer room food lip community public civil military
""")
FOLDERS = word_set(
    "src lib app apps pkg cmd bin etc usr var tmp docs tests test packages services internal api feature"
)


# The wordings that yield a fact, and the predicate for each. A wording that is not here yields none.


@dataclass(frozen=True, slots=True)
class Relation:
    """A predicate, and the types that it implies for the fact's subject and object."""

    present: str
    past: str
    subject: str = ""
    object: str = ""
    inverse: bool = False
    """Whether the wording puts the fact's object first."""


# Each row: the predicate, with its past form if that differs; the implied types; English wordings; German
# wordings. A wording is a verb and its preposition. "be" or "sein" marks a participle, and "~" an inverse.
# A type with "?" is likely rather than sure, and gives way to one that the name's spelling shows.
# The passive of a plain verb ("is owned by") needs no wording of its own.
_VERBS = (
    (
        "lives_in lived_in",
        "person place",
        "live in, reside in",
        "wohnen in, leben in",
    ),
    ("moved_to", "- place?", "move to, relocate to, emigrate to", "ziehen nach, umziehen nach"),
    ("born_in", "person place", "be bear in, be bear at", "sein gebären in"),
    ("died_in", "person place", "die in", "sterben in"),
    ("buried_in", "person place", "be bury in, be bury at", ""),
    ("grew_up_in", "person place", "grow up in, be raise in", "aufwachsen in"),
    ("comes_from", "- place?", "come from, hail from, be from", "kommen aus, stammen aus"),
    ("visited", "- -", "visit, travel to", "besuchen"),
    (
        "works_at worked_at",
        "person organisation",
        "work at, work for, be employ at, ~employ",
        "arbeiten bei, arbeiten für",
    ),
    ("works_in worked_in", "person -", "work in", "arbeiten in"),
    ("works_on worked_on", "person? -", "work on", "arbeiten an"),
    ("works_with worked_with", "- -", "work with, collaborate with", "arbeiten mit"),
    ("reports_to reported_to", "person person", "report to", "berichten an"),
    ("joined", "person? organisation?", "join", "beitreten"),
    ("plays_for played_for", "person organisation", "play for", "spielen für, spielen bei"),
    ("teaches_at taught_at", "person organisation", "teach at", "lehren an"),
    ("studies_at studied_at", "person organisation", "study at, be educate at", "studieren an"),
    ("graduated_from", "person organisation", "graduate from", ""),
    ("attends attended", "- -", "attend", ""),
    ("married_to was_married_to", "person person", "be marry to", "sein verheiraten mit"),
    ("married", "person person", "marry", "heiraten"),
    ("child_of", "person person", "be bear to", ""),
    ("met", "person? person?", "meet", "treffen"),
    ("leads led", "person? -", "lead, head", "leiten"),
    ("manages managed", "person? -", "manage", "verwalten"),
    ("owns owned", "- -", "own", "besitzen"),
    ("maintains maintained", "person? -", "maintain", "pflegen, betreuen, warten"),
    ("operates operated", "- -", "operate", "betreiben"),
    ("founded", "person? organisation?", "found, co-found, cofound", "gründen"),
    ("founded_in", "- place", "be found in, be form in, be establish in", "sein gründen in"),
    ("acquired", "organisation? organisation?", "acquire", "übernehmen"),
    ("created", "- -", "create", "erschaffen"),
    ("develops developed", "- -", "develop", "entwickeln"),
    ("built", "- -", "build", "bauen"),
    ("designed", "- -", "design", "entwerfen"),
    ("invented", "- -", "invent", "erfinden"),
    ("discovered", "- -", "discover", "entdecken"),
    ("directed", "person concept?", "direct, co-direct", "inszenieren"),
    ("wrote", "person? -", "write, co-write, author", "schreiben, verfassen"),
    ("composed", "- -", "compose", "komponieren"),
    ("produced", "- -", "produce, co-produce", "produzieren"),
    ("published", "- -", "publish", "veröffentlichen"),
    ("released", "- -", "release", ""),
    ("distributed", "- -", "distribute", ""),
    ("stars_in", "person concept?", "star in, ~star", ""),
    ("won", "- -", "win", "gewinnen"),
    ("named_after", "- -", "be name after, be name for", "sein benennen nach"),
    (
        "located_in was_located_in",
        "- place",
        "be locate in, be situate in, be base in, be headquarter in, lie in",
        "liegen in, befinden in, sitzen in",
    ),
    ("part_of was_part_of", "- -", "", "gehören zu"),
    ("belongs_to belonged_to", "- -", "belong to", ""),
    ("based_on", "- -", "be base on, be build on, be build upon", "basieren auf"),
    (
        "depends_on depended_on",
        "- -",
        "depend on, depend upon, rely on, require",
        "abhängen von, benötigen, erfordern",
    ),
    ("uses used", "- -", "use, ~be power by", "nutzen, benutzen, verwenden"),
    ("runs_on ran_on", "- -", "run on, be host on, be deploy on", "laufen auf"),
    ("written_in", "- tool", "be write in, be implement in", "sein schreiben in"),
    ("licensed_under", "- -", "be license under, be release under, be distribute under", ""),
    ("implements implemented", "- -", "implement", "implementieren"),
    ("replaces replaced", "- -", "replace, supersede", "ersetzen"),
    ("supports supported", "- -", "support", "unterstützen"),
    ("blocks blocked", "- -", "block", "blockieren"),
    ("causes caused", "- -", "cause", "verursachen"),
    ("precedes", "- -", "precede, ~succeed", ""),
    ("contradicts", "- -", "contradict", "widersprechen"),
    ("likes liked", "- -", "like, love", "mögen, lieben"),
    ("prefers preferred", "- -", "prefer", "bevorzugen"),
)

# The same for "X is the NOUN of Y", "X, the NOUN of Y" and "Y's NOUN is X", each read as X, predicate, Y.
_ROLES = (
    ("child_of", "person person", "son, daughter, child, ~father, ~mother", "sohn, tochter, ~vater, ~mutter"),
    ("sibling_of", "person person", "brother, sister", "bruder, schwester"),
    (
        "grandchild_of",
        "person person",
        "grandson, granddaughter, ~grandfather, ~grandmother",
        "enkel, enkelin",
    ),
    ("married_to was_married_to", "person person", "wife, husband, spouse", "ehefrau, ehemann, frau, mann"),
    ("friend_of was_friend_of", "person person", "friend, best friend", ""),
    ("works_with worked_with", "person person", "colleague, coworker, teammate", "kollege, kollegin"),
    (
        "manages managed",
        "person -",
        "manager, boss",
        "manager, managerin, chef, chefin, vorgesetzter, vorgesetzte",
    ),
    (
        "leads led",
        "person -",
        "lead, leader, head, tech lead, team lead, project lead",
        "leiter, leiterin",
    ),
    (
        "ceo_of was_ceo_of",
        "person organisation",
        "ceo, executive officer",
        "ceo, geschäftsführer, geschäftsführerin",
    ),
    ("cto_of was_cto_of", "person organisation", "cto", "cto"),
    ("cfo_of was_cfo_of", "person organisation", "cfo", "cfo"),
    ("president_of was_president_of", "person -", "president", "präsident, präsidentin"),
    ("chairs chaired", "person organisation", "chair, chairman, chairwoman", "vorsitzender, vorsitzende"),
    ("mayor_of was_mayor_of", "person place", "mayor", "bürgermeister, bürgermeisterin"),
    ("founded", "person? organisation?", "founder, co-founder, cofounder", "gründer, gründerin"),
    ("created", "- -", "creator", ""),
    ("wrote", "person -", "author", "autor, autorin"),
    ("owns owned", "- -", "owner", "eigentümer, eigentümerin, besitzer, besitzerin"),
    ("maintains maintained", "- -", "maintainer", "maintainer"),
    ("member_of was_member_of", "- -", "member", "mitglied"),
    ("part_of was_part_of", "- -", "part, subsidiary, division, component, suburb", "teil"),
    ("capital_of was_capital_of", "place place", "capital, capital city", "hauptstadt"),
    ("tributary_of", "place place", "tributary", "nebenfluss"),
    ("based_on", "- -", "remake, adaptation, fork", ""),
)

# And for "X is a NOUN in Y", with the preposition that the noun takes.
_KINDS = (
    (
        "located_in was_located_in",
        "place place",
        "city in, town in, village in, municipality in, commune in, county in, district in, suburb in, "
        "neighborhood in, neighbourhood in, community in, settlement in, township in, parish in, hamlet in, "
        "river in, lake in, mountain in, island in, region in, province in, park in, airport in, building in",
        "stadt in, dorf in, gemeinde in, ort in",
    ),
    (
        "located_in was_located_in",
        "organisation place",
        "school in, university in, college in, museum in, hospital in, restaurant in",
        "",
    ),
    (
        "works_at worked_at",
        "person organisation",
        "engineer at, developer at, designer at, manager at, professor at, researcher at, scientist at, "
        "analyst at, teacher at, nurse at, director at",
        "ingenieur bei, ingenieurin bei, entwickler bei, entwicklerin bei",
    ),
    ("wrote", "person -", "~novel by, ~book by, ~play by, ~poem by, ~story by", "~roman von"),
    ("recorded", "- -", "~album by, ~single by", ""),
)

_Rows = tuple[tuple[str, str, str, str], ...]


def _table(rows: _Rows) -> dict[Language, dict[str, Relation]]:
    table: dict[Language, dict[str, Relation]] = {"en": {}, "de": {}}
    for predicates, types, english, german in rows:
        present, _, past = predicates.partition(" ")
        subject, object_ = (kind.strip("-") for kind in types.split())
        for relations, wordings in ((table["en"], english), (table["de"], german)):
            for wording in filter(None, wordings.split(", ")):
                inverse = wording.startswith("~")
                relations[wording.lstrip("~")] = Relation(present, past or present, subject, object_, inverse)
    return table


VERBS = _table(_VERBS)
ROLES = _table(_ROLES)
KINDS = _table(_KINDS)


def verb_relation(language: Language, verb: str, link: str, *, passive: bool) -> Relation | None:
    """What a verb and its preposition state. A passive with an agent is the active wording, inverted."""
    verbs = VERBS[language]
    if not passive:
        return verbs.get(f"{verb} {link}".strip())
    auxiliary, agent = ("be", "by") if language == "en" else ("sein", "von")
    if link == agent and (active := verbs.get(verb)):
        return replace(active, inverse=not active.inverse)
    return verbs.get(f"{auxiliary} {verb} {link}")


_STRONG_VERBS = {
    "ziehen": "zog zogen gezogen",
    "umziehen": "umgezogen",
    "gebären": "geboren",
    "sterben": "starb starben gestorben",
    "wachsen": "wuchs wuchsen",
    "aufwachsen": "aufgewachsen",
    "treten": "trat traten",
    "beitreten": "beigetreten",
    "treffen": "traf trafen getroffen",
    "besitzen": "besaß besaßen",
    "betreiben": "betrieb betrieben",
    "übernehmen": "übernahm übernahmen übernommen",
    "erschaffen": "erschuf",
    "entwerfen": "entwarf entworfen",
    "erfinden": "erfand erfunden",
    "schreiben": "schrieb schrieben geschrieben",
    "gewinnen": "gewann gewannen gewonnen",
    "benennen": "benannt",
    "liegen": "lag lagen",
    "befinden": "befand befanden",
    "laufen": "lief liefen",
    "hängen": "hing hingen",
    "sein": "war waren gewesen",
    "werden": "wurde wurden worden",
    "haben": "hatte hatten",
}
_IRREGULAR_PRESENT = {
    "läuft": "laufen",
    "widerspricht": "widersprechen",
    "mag": "mögen",
    **dict.fromkeys(["bin", "ist", "sind"], "sein"),
    **dict.fromkeys(["habe", "hat", "haben"], "haben"),
    **dict.fromkeys(["wird", "werden", "werde"], "werden"),
}


def _german_forms() -> dict[str, tuple[str, bool]]:
    forms: dict[str, tuple[str, bool]] = {}
    for verb in {wording.removeprefix("sein ").split()[0] for wording in VERBS["de"]} | {"hängen"}:
        stem = verb.removesuffix("n").removesuffix("e")
        third = stem + ("et" if stem[-1] in "dt" else "t")
        forms |= dict.fromkeys([f"{third}e", f"{third}en", f"ge{third}"], (verb, True))
        forms |= dict.fromkeys([verb, f"{stem}e", third], (verb, False))
    forms |= {form: (verb, True) for verb, past in _STRONG_VERBS.items() for form in past.split()}
    return forms | {form: (verb, False) for form, verb in _IRREGULAR_PRESENT.items()}


GERMAN_FORMS = _german_forms()
"""For each form of the German verbs above, its infinitive and whether it is past."""
