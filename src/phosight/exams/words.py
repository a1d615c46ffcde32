"""Everyday English words of three to five letters, dealt out so that the two splits share none."""

_TEXT = """
air arm art bag bar bed box bus cab cap car cup day dog dry egg end eye fan fee fix fog fun gap gas gym hat hot hub
ice inn jam jar job key kit lab law leg low map men mix net new nut oak off oil old out own pan pay pen pie pub red
run sea set six sky spa sun tap tax tea ten top toy two use van vet way wet yes zip zoo able acid area army away baby
back bake ball band bank barn bath beef bell belt bike bill bird blue boat body book bowl busy cafe cake calm camp
card care cash chef city clay club coal coat code coin cold cook copy corn crew dark date deck deep desk dial dish
dock door down drop duck dust east edge exit face fair farm fast file film fire fish five flag flat food foot fork
four free fuel full game gate gift girl glue goal gold golf grey grow hair half hall hand hard heat help here high
hill hold home hook hour idea iron item jazz join jump junk keep kind king knob lady lake lamp land lane last leaf
left life lift line link lock long loud luck mail main meal meat menu mile milk mind moon move much name navy near
news next nine nose note oven only open pack page park path pick pier pink pipe plan play plug pool port post pull
pump push quay quit quiz race rail rain ramp read rent rest rice ride ring road rock roof room rope rule rush safe
sale salt sand save seat send ship shoe shop show shut side sign size skin slow snow soap sock soft soup star stay
step stop swim take talk tank taxi team tent text time toll tour town tram tree trip tube turn type unit user vase
very view vote wait walk wall warm wash wave wear week west wide wind wine wing wood wool work yard year yoga zero
zone above adult after alarm apple beach begin below black block board bread brick bring chair check child clean clock
close coach cream cross cycle dance depot drink drive early eight empty enter entry ferry field first floor fresh
front fruit glass grass green group guard guest guide heavy hotel house juice knife large level light local lunch
metal metro money month motor music night north nurse order paint paper party phone piano pizza place plant plaza
point power press price queue quiet radio ready right river route salad seven sharp sleep small south speed sport
staff stand start steel store sugar sweet table today touch tower track train truck under video visit watch water
wheel white women world yield young
"""
_ALL = _TEXT.upper().split()
WORDS = {"tuning": _ALL[::3], "validation": _ALL[1::3] + _ALL[2::3]}
