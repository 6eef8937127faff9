from mithridate.text.language.entities import Mention
def find(text: str) -> list[Mention]:
    return []
