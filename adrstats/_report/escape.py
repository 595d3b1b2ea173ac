"""Keep users' text as text in HTML and LaTeX."""

import html
import re
import unicodedata

_LATEX_ESCAPES = {
    **{c: "\\" + c for c in "#$%&{}"},
    **{c: "{" + c + "}" for c in "[]*"},  # at the start of a row, the \\ before it would take these
    "_": r"\_\allowbreak{}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"{\ttfamily\char34}",  # the default text font has no straight double quote
    "–": "--",
    "—": "---",
    "\u2018": "`",
    "’": "'",
    "“": "``",
    "”": "''",
    "…": r"\ldots{}",
    "°": r"\textdegree{}",
    "€": r"\texteuro{}",
    "£": r"\pounds{}",
    **{
        letter: rf"\{name}{{}}"
        for letter, name in zip("ßæÆœŒøØłŁ\u0131", ["ss", "ae", "AE", "oe", "OE", *"oOlLi"], strict=True)
    },
}
_MATH_SYMBOLS = {
    "~": r"\sim",
    "−": "-",
    "µ": r"\mu",
    "ℓ": r"\ell",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "±": r"\pm",
    "×": r"\times",
    "·": r"\cdot",
    "∞": r"\infty",
    "→": r"\rightarrow",
    "√": r"\surd",
    **{digit: f"^{k}" for k, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{digit: f"_{k}" for k, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{
        letter: "\\" + (name.capitalize() if letter.isupper() else name).replace("amda", "ambda")
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
        for name in [unicodedata.name(letter).split()[-1].lower()]
    },
}
_LATEX_ESCAPES |= {character: rf"\ensuremath{{{code}}}" for character, code in _MATH_SYMBOLS.items()}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_LEADING_MINUS = re.compile(r"^-(?=[\d.e+-]+$)")


def escape_html(text: str) -> str:
    """Escape markup, and put each math delimiter in an element of its own, where MathJax cannot pair it."""
    escaped = re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(text))
    return escaped.encode("ascii", "xmlcharrefreplace").decode()


def escape_latex(text: str) -> str:
    """Give ASCII that pdflatex sets without any package. A character that it lacks becomes its code point."""
    pieces: list[str] = []
    for character in _LEADING_MINUS.sub("−", text):
        for part in character if character in _LATEX_ESCAPES else unicodedata.normalize("NFD", character):
            if part in _ACCENTS and pieces:
                pieces[-1] = rf"\{_ACCENTS[part]}{{{pieces[-1]}}}"
            elif part in "-," and pieces[-1:] == [part]:
                pieces.append("{}" + part)  # doubled, these would join into a dash or a quotation mark
            else:
                pieces.append(
                    _LATEX_ESCAPES.get(part, part if part.isascii() else f"{{[}}U+{ord(part):04X}{{]}}")
                )
    return "".join(pieces)
