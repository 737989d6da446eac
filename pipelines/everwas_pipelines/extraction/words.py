"""Closed classes of words that decide what is a name, all in lower case."""

from everwas.language import FUNCTION_WORDS


def words(text: str) -> frozenset[str]:
    """The set of the words in `text`."""
    return frozenset(text.split())


MONTHS = words("""
    january february march april may june july august september october november december feb feb. aug aug.
    sep sept sept. oct oct. nov nov. dec dec. jan. januar februar märz mai juni juli oktober dezember
""")
TIMES = MONTHS | words("""
    monday tuesday wednesday thursday friday saturday sunday mondays tuesdays wednesdays thursdays fridays
    saturdays sundays mon tue tues wed thu thurs fri today tomorrow yesterday tonight am pm a.m. p.m. ad bc
    bce ce utc gmt cet est pst q1 q2 q3 q4 montag dienstag mittwoch donnerstag freitag samstag sonntag heute
    gestern
""")
INTERJECTIONS = words("""
    hey hi hello hiya heya yo howdy dear bye goodbye thanks thank thx cheers congrats congratulations sorry
    please wow woah whoa oh ooh ohh ah ahh aw aww awww oof ouch ugh oops yay yum hmm hm mmm um uh huh haha
    hahaha ha lol omg btw fyi imo tbh asap ok okay yes yeah yea yep yup nope nah gosh phew woohoo wowza yikes
    sure gonna gotta wanna lemme kinda anyways cya ttyl ps p.s. todo fixme tldr hallo moin servus tschüss
    danke bitte ja nein
""")
NEVER_NAMES = (
    FUNCTION_WORDS["en"] - {"don", "will"}
    | INTERJECTIONS
    | words("""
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

GENERIC = words("""
    tv dvd cd id ids pc diy faq phd ph.d. ba b.a. ma m.a. mba bsc msc mom mum dad grandma grandpa jr. sr. inc.
    ltd. ii iii iv vi vii viii ix kb mb gb tb kib mib gib ghz mhz usd eur note warning obe mbe cbe kbe frs ep
    lp t-shirt m.d. llc team year
""")
HONORIFICS = words("mr mr. mrs mrs. ms ms. dr dr. prof prof. sir dame rev. hon. herr herrn frau hr. fr.")
PROFESSIONS = words("""
    director writer author novelist actor actress singer songwriter singer-songwriter rapper musician artist
    composer producer filmmaker architect engineer designer developer businessman politician poet playwright
    journalist entrepreneur guitarist drummer chef historian physicist
""")
OFFICES = (
    HONORIFICS
    | PROFESSIONS
    | words("""
    ceo cto cfo coo cio ciso vp mp president chairman chairwoman chair manager founder co-founder minister
    chancellor governor senator sen. gov. mayor secretary professor doctor captain capt. colonel col.
    lieutenant lt. gen. general admiral major sergeant judge coach officer head lead uncle aunt king queen
    emperor empress prince princess pope bishop archbishop cardinal duke duchess count countess earl baron
    lord lady sultan präsident präsidentin kanzler kanzlerin könig königin kaiser
""")
)
OFFICE_MODIFIERS = words("vice prime chief executive senior deputy assistant managing grand former acting")
PARTICLES = words("de del della der den des di da do dos du la le van von zu ter ten bin ibn bint al el y af &")
TITLE_LINKS = PARTICLES | words("""
    of the a an and in on at to for from with by or is as over under into upon about without before after
    through 's ' n't : , - – ! und
""")

PEOPLES = words("""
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
COMPASS = words("north south east west northern southern eastern western central middle native ancient old")

HEADS = {
    "organisation": words("""
    inc inc. ltd ltd. llc plc gmbh ag kg corp corp. corporation company co. group bank university college
    school institute academy foundation association society council committee party agency department ministry
    club fc f.c. team labs records studios pictures films press airlines airways motors industries systems
    band technologies orchestra army navy union league commission hospital museum entertainment universität
    """),
    "place": words("""
    city county district province state states kingdom republic island islands river lake sea ocean bay valley
    mountain mountains mount park street road avenue square bridge airport station township village region
    canyon beach coast desert forest castle palace cathedral municipality peninsula creek cemetery stadium
    """),
    "event": words("""
    war battle siege revolution festival conference summit olympics games cup championship championships
    marathon expo election tournament day week christmas easter halloween thanksgiving
    """),
    "tool": words("api sdk cli gateway server service engine proxy db framework editor browser"),
}
"""The type of a name that ends in one of these, or begins with one and "of"."""

TOOLS = words("""
    postgres postgresql mysql mariadb sqlite redis mongodb neo4j qdrant elasticsearch kafka rabbitmq nginx
    docker kubernetes k8s terraform ansible grafana prometheus jenkins git github gitlab jira linux ubuntu
    debian macos npm pnpm webpack vite eslint pytest mypy numpy scipy pytorch tensorflow django fastapi
    pydantic javascript typescript kotlin golang graphql grpc vim neovim emacs
""")
"""Names even in lower case."""
NAMESAKES = words("kafka jenkins django")
"""Tools whose name is also part of people's."""
LABELS = words("""
    error code ticket issue bug incident alert alarm fault warning exception status order invoice case task
    request build job host node rule fehler fehlercode auftrag rechnung störung
""")
"""Nouns that say what the code after them is, and are no part of it: "Error QX310"."""
CAPITALISED_TOOLS = words("""
    python java rust ruby swift react angular vue node flask rails spark pandas slack notion excel windows
    android chrome firefox safari figma celery helm vault sentry stripe redux ruff php perl sql html css json
    yaml
""")
"""Tools when capitalised, wherever they stand in the sentence."""
COMPONENTS = words("""
    api sdk cli ui db app svc service server client worker gateway proxy queue cache store lib core utils bot
    agent daemon backend frontend web dashboard pipeline scheduler indexer importer exporter router limiter
    runner manager controller operator plugin cluster prod staging dev repo config engine job sync auth admin
    portal parser js py
""")
"""A hyphenated word that ends in one of these is the name of a piece of software."""
PREFIXES = words("""
    self non pre post re co sub multi anti semi inter intra cross mid ex un de bi tri full half in on off out
    per well high low long short real third first single all open end mini micro mega super ultra meta pro neo
    vice built client customer room food lip community public civil military
""")
FOLDERS = words("src lib app apps pkg cmd bin etc usr var tmp docs tests test packages services internal api feature")
