"""English words that carry grammar, by the tag that the tagger gives them.

Some tags are finer than Penn's, because they say what follows: ART (a noun phrase), SUBJ and
SUBJ3 (a verb, in the third person for SUBJ3), BE and HAVE (a participle), NOT.
"""

CLASSES = {
    "ART": "a an the my your his its our their every no another whose thy",
    "DT": "this these those each either neither some any all both such her other",
    "QUANT": "many much more most few fewer less least several enough own same plenty",
    "SUBJ": "i we they you",
    "SUBJ3": "he she it",
    "WH": "who which that",
    "PRP": """me him us them mine yours hers ours theirs myself yourself himself herself itself
        ourselves yourselves themselves oneself someone somebody something anyone anybody anything
        everyone everybody everything nobody nothing none others whom what whatever whoever
        whichever em ya thee thou""",
    "BE": """be am is are was were been being isn't aren't wasn't weren't ain't i'm you're we're
        they're isnt arent wasnt werent im ai""",
    "HAVE": "have has had having haven't hasn't hadn't i've you've we've they've ive ve",
    "MD": """can could may might must shall should will would ought cannot do does did can't
        couldn't mustn't shouldn't won't wouldn't don't doesn't didn't ca wo ll i'll you'll he'll
        she'll it'll we'll they'll i'd you'd he'd she'd we'd they'd dont doesnt didnt cant wont
        couldnt wouldnt shouldnt gonna wanna gotta""",
    "NOT": "not n't never nt",
    "TO": "to",
    "IN": """about above across after against along amid among amongst around as at before behind
        below beneath beside besides between beyond by despite down during except for from in
        inside into near of off on onto out outside over per since than through throughout till
        toward towards under underneath unlike until up upon versus via vs with within without
        worth""",
    "SUB": """although because if though unless whereas whether while whilst when whenever where
        wherever why how""",
    "CC": "and or but nor",
    "ADV": "so too then there here yet also even ever else once again however away",
    "CD": """zero one ones two three four five six seven eight nine ten eleven twelve thirteen
        fourteen fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy
        eighty ninety hundred thousand million billion trillion dozen hundreds thousands millions
        billions dozens half twice percent""",
    "ORD": "first second third fourth fifth sixth seventh eighth ninth tenth",
    "TITLE": "mr mrs ms dr st",
    "UH": "yes oh etc",
}
TAGS = {word: tag for tag, words in CLASSES.items() for word in words.split()}
FUNCTION_WORDS = frozenset(TAGS)
