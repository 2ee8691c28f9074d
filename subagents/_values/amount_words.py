"""The currencies, scale words and characters that amounts are written with, as patterns."""

import re
import unicodedata

from subagents._values.patterns import lazy_pattern

# An ordinary, no-break, figure or thin space.
SPACE = r"[ \u00a0\u2007\u2009\u202f]"
MINUS = r"[-\u2212\u2013]"
_NO_LETTER_BEFORE = r"(?<![^\W\d_])"
_NO_LETTER_AFTER = r"(?![^\W\d_])"

# ISO currency codes. Only the commonest match in lower case, since "try" and "cop" are words.
CODE = (
    "(?i:USD|EUR|GBP|CHF|JPY|INR)|AED|ARS|AUD|BDT|BGN|BRL|CAD|CLP|CNY|COP|CZK|DKK|EGP|HKD|HUF|IDR"
    "|ILS|ISK|KES|KRW|LKR|MXN|MYR|NGN|NOK|NZD|PHP|PKR|PLN|QAR|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD"
    "|UAH|VND|ZAR"
)
_SYMBOL = r"[$€£¥₹₩₽₺₪₫₱₦₴฿]"
NAME = r"(?i:(?:U\.?S\.? )?dollars?|euros?|pounds? sterling|rupees?|francs?|ringgit|yen|yuan)"
# A currency mark that may come before a number, such as "$", "US$", "EUR" or "Rs.".
LEADING = (
    rf"(?:(?:{_NO_LETTER_BEFORE}(?:(?:{CODE}){SPACE}?|US|U\.S\.|AU|CA|NZ|HK|[ACRS]))?{_SYMBOL}"
    rf"|{_NO_LETTER_BEFORE}(?:{CODE}|RM|(?:Rs|RS|Rp|Fr|kr)\.?))"
)
# A currency mark that may come after a number, such as "€", "USD" or "dollars".
TRAILING = (
    rf"(?:{_SYMBOL}|[円元원]|(?:{CODE}|{NAME}|kr|zł|Kč|Ft|TL|грн|руб(?:л\w+)?|¢|cents?)"
    rf"{_NO_LETTER_AFTER})"
)
# Currencies in which "1.250" usually means 1250.
GROUPS_WITH_DOTS = lazy_pattern(r"(?i)€|eur|R\$|BRL|Rp|IDR|kr|DKK|₫|VND|₺|TRY|TL|CLP|COP|ARS")
RUPEES = lazy_pattern(r"(?i)₹|rs|inr")

# Scale words by their powers of ten, apart by the mark that their languages put between thousands.
_AFTER_COMMAS = {
    3: "k thousand 千 천",
    4: "万 萬 만",
    5: "lakh lac लाख",
    6: "m mm mn mill mln million millions 百万 백만",
    7: "crore करोड़ 千万 천만",
    8: "億 亿 억",
    9: "b bn bil bln billion milliard milliards",
    12: "tn trn trillion 兆",
}
_AFTER_POINTS = {
    3: "ribu",
    6: "mio millionen milione milioni millón millones milhão milhões miljoen juta milyon triệu млн",
    9: "mrd milliarde milliarden miliardo miliardi miljard miliar milyar млрд",
}
POWERS = {
    word: power
    for table in (_AFTER_COMMAS, _AFTER_POINTS)
    for power, words in table.items()
    for word in words.split()
}
# Chinese, Japanese and Korean, from U+2E80 up, put no space after a word.
JOINED_SCALES = sorted((word for word in POWERS if word >= "\u2e80"), key=len, reverse=True)
_JOINED = "|".join(JOINED_SCALES)
_SPACED = "|".join(word for word in reversed(POWERS) if len(word) > 2 and word < "\u2e80")
# A scale after the digits: a word ("million"), an abbreviation ("bn") or a letter ("k").
SCALE = lazy_pattern(
    rf"(?:(?:\s{{0,2}}|-)(?=\w{{5}})|{SPACE}?)"
    rf"(?:(?P<word>(?i:{_SPACED}|mn|bn|tn|crs?)(?=[sS]?(?!\w))|{_JOINED})[sS]?"
    rf"(?:\.(?={SPACE}{TRAILING}))?|(?P<letter>MM|mm|[kKmMbBLT])(?!\w|[&-][A-Za-z])(?<!m(?=†)))"
)
# Scales that are not read. "mil" is a thousand in Spanish, and "Billionen" are 10 ** 12 in German.
UNREAD_SCALE = (
    r"(?i:hundred|grand|dozen|mil|mils|mille|mila|mil[ijlhy]+[oaóõãá]\w*"
    r"|(?:b|tr|quadr)il[ijlhy]*[oóõãu]\w*"
    r"|tsd|tausend|duizend|tusen|tusind|tuhat\w*|tys|tysi\w+|tis|tisíc\w*"
    r"|[bm]i(?!-)|milj|mn?kr|ezer|mii|bin|rb|jt"
    r"|mds?|mld|mdr|mia|mlrd|mill|mio|[tm]kr|lkh|arab|nghìn|ngàn|t[ỷỉ]|тыс\w*|тис\w*|хил\w*|трлн"
    r"|мил+и[оа]\w+|міль[йя]\w+|χιλ\w*|εκατ?\w*|εκ|δισ\w*)(?!\w)"
    r"|[百十조백]|ह(?:ज़|ज|ज़)ार|करो|अरब|হাজার|লাখ|লক্ষ|কোটি|พัน|หมื่น|แสน|ล้าน"
    r"|[أاآ]ل[ا]?ف|ملي(?:ون|ار)|ملايين|هزار|میلی(?:ون|ارد)|אלף|אלפי|מיליון|מיליארד"
)
# A currency mark with a scale in front of it, such as "TEUR" or "Md€".
SCALED_MARK = rf"(?:[TkKM]|Mds?|Mio|Mrd)(?:{_SYMBOL}|(?:{CODE})\b)"
# The scale of a whole table or field, such as "in thousands", "£'000" or "€m".
TABLE_SCALE = (
    r"(?:(?i:in (?:\S{1,4} )?(?:thousands?|millions?|billions?|lakhs?|crores?|tsd|mio)\.?"
    rf"|en (?:milliers|millions|miles|millones))(?: (?:{CODE}|{_SYMBOL}))?|{SCALED_MARK}|000s"
    rf"|(?:(?:{CODE}|{_SYMBOL}) ?)?['’]000s?"
    rf"|(?:(?:{CODE}) |{_SYMBOL} ?)(?:000s?|[kmM]|mn|bn|million))"
)

# A raised digit becomes a dagger. Full-width and Arabic marks become ASCII.
_USUAL = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹，．－（）％＄￥￡￦٬٫٪´ʼ′‐‑‒", "††††††††††,.-()%$¥£₩,.%'''---")


def grouping_mark(scale: str) -> str | None:
    """The mark between thousands in the language of a scale word, or None if that is unknown."""
    if scale in ("млн", "млрд", "mln", "millions", "milliard", "milliards"):
        return None
    return "." if any(scale in words.split() for words in _AFTER_POINTS.values()) else ","


def in_usual_characters(text: str) -> str:
    """Return a text of the same length, with the digits and separators of ASCII."""
    if text.isascii():
        return text
    text = re.sub(r"(?![0-9])\d", lambda digit: str(unicodedata.decimal(digit[0])), text)
    return re.sub(r"(?<=\d)·(?=\d\d\b)", ".", text.translate(_USUAL))
