"""What generated signs say: single characters, English words, made-up words and numbers."""

import functools
import string
from collections import defaultdict
from random import Random

from phosight.data.typesetting import LONGEST

_WORDS = """
a about above access across act add after again age air all alley also always am an and animal answer any apple april
area arm army around art as ask at august auto avenue away baby back bad bag bakery ball bank bar base bath bay be
beach beauty bed beer before begin behind bell below best better between big bike bill bird black block blue board
boat body book both bottle box boy brand bread break bridge bring brown build bus business busy but buy by cab cafe
cake call camp can car card care carry case cash cat caution centre chair change cheap check cheese child church
cinema city class clean clear clinic clock close closed club coffee cold college come company cook copy corner cost
could country court cream cross cup cut daily dance danger dark date day deal deep dental desk did dinner do doctor
does dog door down dream dress drink drive drug dry each early earth east easy eat edge egg eight empty end enjoy
enter entry equal even ever every exit express extra eye face fact fall family far farm fast father fax feel few field
film find fine fire first fish five fix flat floor flower fly food foot for form four free fresh friday friend from
front frozen fruit fuel full fun game garage garden gas gate get gift girl give glass go gold good grand great green
grill group grow guest gym had hair half hall hand happy hard has have he head health heart heavy help her here high
hill him his hold home hope horse hospital hot hotel hour house how ice idea if image import in inch income index
indoor info ink inn input insert inside instant into invest iron is island issue it item its jam jazz jet job join
joke joy juice july jump june junior just keep key kids kind king kitchen know lady lake land lane large last late law
learn leave left less let level library life lift light like line list little live local lock long look lost love low
lunch made mail main major make mall man many map march market may me meat meet men menu metro middle mile milk mind
mix mobile monday money month moon more most motor move much museum music must my name near need never new news next
nice night nine no north not note now number of off offer office oil old on once one only open or order other our out
over own page paint paper park parking part party pass pay people pharmacy phone photo pick pizza place plan play
plaza please plus point police pool post power press price private prize public pull push put quality queen queue
quick quiet quite quiz radio rail rain read ready real red rent repair rest right river road rock room round route
royal run safe said sale salon salt same save say school sea seat second see sell send service set seven shall she
ship shoe shop short should show side sign silver since six size sky slow small smoke snow so some soon sound soup
south space special speed sport spring square staff stairs stand star start state station stay step still stone stop
store story street studio style such sugar summer sun sunday super sweet system table take talk tax taxi tea team tell
ten test text than thank that the their them then there these they thing think this those three ticket time to today
toilet too top tour tower town toy track trade train travel tree true try turn two under union unit until up upon us
use valley value van very video view village visit voice wait walk wall want war warm warning was wash watch water way
we week welcome well went were west wet what wheel when where which while white who why wide wild will win window wine
winter with woman women wood word work world would write yard year yellow yes yet yield you young your zebra zero zip
zone zoo
"""
WORDS = _WORDS.split()
_COMMONEST = "aaeeiiilnoorst"
_LENGTHS = 2, 3, 3, 4, 4, 4, 5, 5, 5, 6, 6, 7, 8


@functools.cache
def _followers() -> dict[str, str]:
    """The letters that come after each letter in the word list, as often as they do there."""
    followers: dict[str, str] = defaultdict(str)
    for word in WORDS:
        for first, second in zip(" " + word, word, strict=False):
            followers[first] += second
    return followers


def _made_up(random: Random, english: float) -> str:
    """Letters that mostly pair up as in English, so that names are read as well as known words."""
    word = " "
    for _ in range(random.choice(_LENGTHS)):
        word += random.choice(_followers()[word[-1]] if random.random() < english else string.ascii_lowercase)
    return word[1:]


def _number(random: Random) -> str:
    digits = "".join(random.choices(string.digits, k=random.randint(2, 5)))
    kind = random.random()
    if kind < 0.3 and len(digits) > 2:
        return digits[:-2] + random.choice("..:") + digits[-2:]
    if kind > 0.85:
        letter = random.choice(string.ascii_uppercase.replace("I", "").replace("O", ""))
        return random.choice([letter + digits[:3], digits[:3] + letter])
    return digits


def character(random: Random, capitals: float) -> str:
    """One letter or digit. A letter is a capital with the given probability."""
    if random.random() < 0.1:
        return random.choice(string.digits)
    letter = random.choice(string.ascii_lowercase if random.random() < 0.7 else _COMMONEST)
    return letter.upper() if random.random() < capitals else letter


def word(random: Random) -> str:
    """A word in capitals, lower case or title case, or a number."""
    kind = random.random()
    if kind < 0.1:
        return _number(random)
    case = random.choice([str.upper, str.upper, str.lower, str.title])
    # Capitals also spell codes and initials, which follow no language.
    return case(
        (random.choice(WORDS) if kind < 0.5 else _made_up(random, 0.6 if case is str.upper else 0.85))[:LONGEST]
    )
