"""The networks that can be trained here, by name."""

from mithridate.engine import specs
from mithridate.text.victims.char_cnn import CharCNN
from mithridate.text.victims.lstm import LSTM, BiLSTM
from mithridate.text.victims.network import Design
from mithridate.text.victims.word_cnn import WordCNN

MODELS: dict[str, Design] = {each.name: each for each in (WordCNN(), BiLSTM(), LSTM(), CharCNN())}


def find_design(spec: str) -> Design:
    name, parameters = specs.parse(spec)
    return specs.configure(spec, parameters, specs.look_up(name, MODELS, "model"))[0]
