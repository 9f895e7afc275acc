"""Removes the option letters with which an explanation gives its answer away, and leaves its reasoning."""

import re

_QUOTES = "'\"`\u2018\u2019\u201c\u201d"
_PUNCTUATION = r"[\s.:,\-\u2013\u2014=>]"
_NOT_AN_OPTION = r"""(?<=\s) (?:
      a \s+ (?! (?:i\.?e|is|and|or) \b ) \w                          # the article
    | [A-Ea-e] (?: -[a-z] | \.g\. | \.\s?coli | [ ](?:cell|wave|fibre|fiber)s?\b )  # D-dimer, E. coli, B cells
)"""
_LETTER = rf"""(?:
      [(\[{_QUOTES}]+ \s* [A-Ea-e] \s* [)\]{_QUOTES}]+               # (c), 'a'
    | [A-E] (?=[A-Z][a-z]{{2}})                                      # BSolitary: the source lost a line break
    | (?!{_NOT_AN_OPTION}) [A-Ea-e] (?![\w'\u2019])
)"""
_LETTERS = rf"{_LETTER} (?: \s* (?:&|>|/|,|and\b|or\b) \s* {_LETTER} )*"
# "Ans" may be glued to the word before it; "ANS" without punctuation is the autonomic nervous system.
_ANSWER = r"(?: (?:\bans|Ans)(?:wers?)? | \bANSWERS? | \bANS(?=\s?[.:-]) )"
_OPTION = r"(?: (?:\bo|O)ptions? | \bOPTIONS? | (?<![Oo]f[ ]) \b[Cc]hoices? )"
_VERB = r"(?: (?:here\s+)? (?i: is | are | (?:will|would|should)\s+be ) \b )"
_STATEMENT = rf"""
    (?: \b(?i:the)\s+ )? (?: \b(?i:correct|right|best)\s+ )? (?: {_ANSWER} | {_OPTION} ) (?![A-Za-z])
    {_PUNCTUATION}* (?: {_VERB} {_PUNCTUATION}* )? (?: {_OPTION} \s* )? {_LETTERS}
"""
_OPENING = r"\A \s* [A-Da-d] (?: \) | (?=\.(?!\s?[a-z])) | (?=\s+i\.?e\b) )"
_BRACKETED = r"(?<![\w)]) \( (?P<bracketed>[A-Ea-e]) \)"
# Only the mark that touches the letter may be followed by a digit: "C.225" is 225, but "C. -61" is -61.
_CLOSING = rf"(?: {_PUNCTUATION}* i\.?\s?e\b )? [.:-]? (?: [ ]* [.:,\-\u2013\u2014] (?!\d) )*"
_GIVE_AWAY = re.compile(
    rf"[ ]* (?: \( \s* {_STATEMENT} \s* \) | (?: {_STATEMENT} \)? | {_OPENING} | {_BRACKETED} ) {_CLOSING} ) [ ]*",
    re.VERBOSE,
)
_NAMED_WITH_A_LETTER = ("protein", "vitamin", "hepatitis", "apo", "lp")


def mask_answer(explanation: str) -> str:
    """Wrong options lose their letters too: naming three of four gives the fourth away."""
    masked = _GIVE_AWAY.sub(lambda match: match[0] if _is_a_name(match) else " ", explanation)
    return explanation if masked == explanation else masked.strip()


def _is_a_name(match: re.Match[str]) -> bool:
    """As in "lipoprotein (a)" and "cytosine (C)"."""
    letter, before = match["bracketed"], re.search(r"\w+\Z", match.string[: match.start()])
    if not (letter and before):
        return False
    return before[0].lower().endswith(_NAMED_WITH_A_LETTER) or before[0][0].upper() == letter
