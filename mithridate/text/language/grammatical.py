from mithridate.text.language import paper
slots = paper.slots
