"""Turns any text into LaTeX that prints it."""

import re
import unicodedata

from ordbench.reports.wording import one_line

LONGEST_WORD = 16
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi"
_MATH = (
    dict(zip("αβγδεζηθικλμνξ", _GREEK.split(), strict=True))
    | {"π": "pi", "ρ": "rho", "σ": "sigma", "τ": "tau", "φ": "phi", "χ": "chi", "ψ": "psi"}
    | {"ω": "omega", "µ": "mu", "Δ": "Delta", "Σ": "Sigma", "†": "dagger", "≈": "approx"}
    | {"±": "pm", "×": "times", "↑": "uparrow", "↓": "downarrow", "≤": "leq", "≥": "geq"}
    | {"‡": "ddagger"}
)
_SYMBOLS = (
    {char: rf"$\{name}$" for char, name in _MATH.items()}
    | {char: "\\" + char for char in "#$%&_{}"}
    # After a row's end, LaTeX would take [ and * as arguments; quotes and dashes form ligatures.
    | {char: f"{{{char}}}" for char in "[]*'`"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", '"': r"\texttt{\char34}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"−": "$-$", "–": r"\textendash{}", "—": r"\textemdash{}", "²": "$^2$"}
    | {"°": r"$^\circ$", "…": r"\dots{}"}
    | {"ß": r"\ss{}", "ø": r"\o{}", "ł": r"\l{}"}
)
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escape(text: str) -> str:
    plain = re.sub(r"(?<![^\s\[])-(?=\d)", "−", unicodedata.normalize("NFC", one_line(text)))
    return re.sub("-(?=-)", "-{}", "".join(map(_character, plain)))


def _character(char: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", char))
    if char in _SYMBOLS or char.isascii():
        return _SYMBOLS.get(char, char)
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    # pdfLaTeX would stop at it. XeLaTeX and LuaLaTeX set it, given a font that has it.
    return rf"\ifdefined\Umathchar {char}\else{{[}}U+{ord(char):04X}{{]}}\fi{{}}"


def breakable(text: str) -> str:
    """Escape text, and let a line end inside a long word, such as a method's name."""
    whole = unicodedata.normalize("NFC", one_line(text))
    words = (re.findall(f".{{1,{LONGEST_WORD}}}", word) for word in whole.split())
    return " ".join(r"\allowbreak{}".join(map(escape, pieces)) for pieces in words)
