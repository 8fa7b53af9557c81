"""Words that covey never offers as a name: those that class people, insult them or are sexual."""

import re

from scripts.wordnet import Synset, lineage, named, senses

PERSON = 18  # The topic of every kind of person. None is offered.
# A word is out if any of its senses is one of these, since a name is read without its sense.
UNFIT_USAGES = {synset.offset for synset in named("ethnic_slur obscenity.2 disparagement")}
UNFIT_IN_ANY_SENSE = named(
    "person_of_color white_person black_person amerindian national inhabitant native "
    "religious_person homosexual sensualist simpleton slave prostitute ethnic_group race.3 "
    "genitalia erogenous_zone sexual_activity erotica"
)
# Everyday words whose other sense would occur to nobody who sees them on a cluster of such things.
READ_AS_THINGS = {
    *("frog", "sheep", "goose", "turkey", "wolf", "cardinal", "crow", "fox", "bull", "kiwi"),
    *("fruit", "mandarin", "cracker", "pansy", "buckeye"),
    *("dumbbell", "pole", "square", "suit", "tool", "cross", "dirt"),
}
# Things that would say the same of whoever is seen with them, and what nobody wants to be told.
UNFIT_KINDS = named(
    "hairdo vestment undergarment contraceptive reproductive_organ body_waste corpse adult_body "
    "instrument_of_torture instrument_of_execution prosthesis wheelchair drug_of_abuse "
    "headscarf turban skullcap veil hominid"
)
UNFIT_GLOSS = re.compile(
    r"\b(sexual(?!ly reprod| reprod)|erotic|porn|prostitut|brothel|genital|penis|vagin|nude|naked "
    r"(?:human|person)|offensive (?:term|name|word)|derogatory|racial|nazi|handicapped|disabled|"
    r"lame|insane|mentally|menstrua|buttocks|slaves|ghetto)",
    re.IGNORECASE,
)
CLOTHING = named("clothing")
WORN_BY_A_GROUP = re.compile(
    r"muslim|islam|jew(?!el)|judai|hindu|sikh|arab|christian|catholic|priest|monk|nun|cleric|"
    r"clergy|bishop|religious|indians|african",
    re.IGNORECASE,
)
# WordNet does not mark these. The first are out as a part of a name too.
UNFIT_PARTS = re.compile(
    r"\b(black (?:man|woman|boy)|blackface|jew'?s?|gypsy|gipsy|nigg\w*|negro\w*|kaffir|kafir|"
    r"hottentot|squaw|eskimo|coolie|coon|golliwog\w*|redneck|swastika|ghetto|slum|orphanage|"
    r"kosher|skullcap|salwar|kurta|dyke|fag\w*|midget|cripple|bitch|cock|ass|jackass|pussy|tit|"
    r"titty|teat|dug|booby|breast|nipple|bosom|cleavage|thigh|crotch|penis|sperm\w*|herpes|"
    r"dildo|vibrator)\b"
)
UNFIT_ALONE = {
    *("male", "female", "ape", "cur", "asylum", "institution", "remains"),
    *("rape", "butt", "ovary", "preventive", "thong", "chemise", "strapless"),
}


def is_unfit(word: str, synset: Synset) -> bool:
    """`synset` is the sense in which it would be offered."""
    kinds = lineage(synset)
    return bool(
        synset.topic == PERSON
        or kinds & UNFIT_KINDS
        or UNFIT_GLOSS.search(synset.gloss)
        or (kinds & CLOTHING and WORN_BY_A_GROUP.search(synset.gloss))
        or word in UNFIT_ALONE
        or UNFIT_PARTS.search(word.lower())
        or (word not in READ_AS_THINGS and any(map(_taints, senses()[word.lower()])))
    )


def _taints(sense: Synset) -> bool:
    return bool(UNFIT_USAGES.intersection(sense.usages) or lineage(sense) & UNFIT_IN_ANY_SENSE)
