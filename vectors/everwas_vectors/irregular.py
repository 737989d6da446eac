"""English words whose forms no stemmer brings together, so that "Where did she buy it?" finds "I bought it"."""

_FAMILIES = """
become became, begin began begun, bite bitten, blow blew blown, break broke broken, bring brought, build built,
buy bought, catch caught, choose chose chosen, come came, deal dealt, dig dug, draw drew drawn, drink drank drunk,
drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought, find found, fly flew flown,
forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go went gone, grow grew grown,
hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known, lead led, leave left, lend lent,
lose lost, make made, mean meant, meet met, pay paid, ride rode ridden, run ran, say said, see saw seen, seek sought,
sell sold, send sent, shoot shot, sing sang sung, sink sank sunk, sit sat, sleep slept, speak spoke spoken,
spend spent, stand stood, steal stole stolen, swim swam swum, take took taken, teach taught, tell told,
think thought, throw threw thrown, understand understood, wake woke woken, wear wore worn, win won,
write wrote written, child children, foot feet, man men, mouse mice, person people, tooth teeth, woman women
"""

FAMILIES = [family.split() for family in _FAMILIES.split(",")]
