"""The characters that the Symbol and Wingdings fonts draw in place of ordinary letters."""

from __future__ import annotations

UNNAMED = "[symbol]"
SYMBOL_BLOCK = 0xF000  # private characters, which stand for those of a symbol font
_SYMBOLS = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-@£¥¬®³´µ¶·¸¹º»Öå¢²ÒÓÔ",
    "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ−≅≤∞←→≥×∝∂•÷≠≡≈√∑′″®©™",
)
_BOXES = dict.fromkeys("\xa8opqr", "☐") | dict.fromkeys("\xfd\xfex", "☒") | {"û": "✗", "ü": "✓"}


def symbol_of(character: str, font: str = "Symbol") -> str:
    """Return what a character shows in a symbol font, or `UNNAMED` if that is not known."""
    if ord(character) >> 8 == SYMBOL_BLOCK >> 8:
        character = chr(ord(character) - SYMBOL_BLOCK)
    if font == "Symbol":
        return character.translate(_SYMBOLS)
    if font == "Wingdings 2":
        return {"£": "☐", "R": "☒", "S": "☒", "T": "☒", "P": "✓"}.get(character, UNNAMED)
    return _BOXES.get(character, UNNAMED) if font == "Wingdings" else UNNAMED
