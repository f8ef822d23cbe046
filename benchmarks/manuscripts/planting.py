"""Writing each study's manuscript from its template, with errors in a tenth of the results.

In a template, «.1f x.mean()» is a result with its format and its true expression. A line that
begins with @each label=name; ...@ is repeated, with §1 and §2 for each label and name.
"""

import contextlib
import io
import random
import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path

import pandas as pd
import pypandoc

FOLDER = Path(__file__).parent / "studies"
# Each has its template, the manuscript that is made of it, and the groups that may be swapped.
STUDIES = {
    "penguins": (".md", ".docx", [["Adelie", "Chinstrap", "Gentoo"], ["male", "female"]]),
    "tumours": (".md", ".docx", [["benign", "malignant"], ["logistic", "forest", "tree"]]),
    "insurance": (".tex", ".tex", [["free", "paying"]]),
    "okun": (".tex", ".tex", [["early", "late"]]),
    "voters": (".qmd", ".qmd", [["Clinton", "Dole"]]),
    "diabetes": (".md", ".md", [["normal", "over", "obese"]]),
}
ERRORS = ("stale", "swapped", "sign", "digit")
RESULT = re.compile(r"«(\S+) (.*?)»")
_SIGNED = re.compile(r"params|corr|conf_int|statistic|tvalues|within|weights|rho")


@dataclass
class Result:
    style: str
    expression: str
    text: str
    error: str = ""


class Study:
    def __init__(self, name):
        self.name = name
        self.source, self.suffix, self._groups = STUDIES[name]
        code = (FOLDER / f"{name}.py").read_text("utf-8")
        self.cells = [cell.strip() for cell in code.split("# %%")[1:]]
        template = (FOLDER / f"{name}{self.source}").read_text("utf-8")
        self._template = re.sub(r"(?m)^@each (.*?)@ (.*)", _repeated, template)
        self.variables, self.printed = self._run(share=1)

    @cached_property
    def _earlier(self):
        """The variables as they were before the last tenth of the data came in."""
        return self._run(share=0.9)[0]

    def results(self, seed=None):
        """Return the results in the template's order. With a seed, a tenth of them are wrong."""
        found = [
            Result(style, expression, _written(eval(expression, self.variables), style))
            for style, expression in RESULT.findall(self._template)
        ]
        if seed is None:
            return found
        rng, kinds = random.Random(f"{self.name} {seed}"), cycle(ERRORS)
        for _ in range(rng.randrange(len(ERRORS))):
            next(kinds)
        while sum(bool(result.error) for result in found) < round(len(found) / 10):
            kind = next(kinds)
            for result in rng.sample(found, len(found)):
                if not result.error and (text := self._wrong(result, kind, rng)) != result.text:
                    result.text, result.error = text, kind
                    break
        return found

    def text(self, written):
        """Return the template with these texts in place of its results."""
        texts = iter(written)
        text = RESULT.sub(lambda _: next(texts), self._template)
        if self.suffix == ".tex":
            return re.sub(r"(?<=\d),(?=\d{3})", "{,}", text)
        text = re.sub(r"(?<=\d)e-0?(\d+)", r" × 10^−\1^", text)
        return re.sub(r"(?<=[ (\[])-(?=\.?\d)", "−", text) if self.suffix == ".docx" else text

    def write(self, folder, written):
        path = folder / f"{self.name}{self.suffix}"
        if self.suffix == ".docx":
            pypandoc.convert_text(self.text(written), "docx", "markdown", outputfile=path)
        else:
            path.write_text(self.text(written), "utf-8")
        return path

    def _run(self, share):
        variables = {}
        with contextlib.redirect_stdout(io.StringIO()) as out, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exec(self.cells[0], variables)
            for name, value in variables.items():
                if isinstance(value, pd.DataFrame):
                    variables[name] = value.head(round(share * len(value))).copy()
            exec("\n".join(self.cells[1:]), variables)
        return variables, out.getvalue()

    def _wrong(self, result, kind, rng):
        """Return the result with this kind of error, or as it is if it cannot have one."""
        expression, text = result.expression, result.text
        if kind == "stale":
            return _written(eval(expression, self._earlier), result.style)
        if kind == "swapped":
            for names in self._groups:
                other = dict(zip(names, [*names[1:], names[0]], strict=True))
                parts = expression.split('"')
                if (swapped := '"'.join(other.get(part, part) for part in parts)) != expression:
                    return _written(eval(swapped, self.variables), result.style)
            return text
        if kind == "sign":
            if text.startswith("-"):
                return text[1:]
            return f"-{text}" if _SIGNED.search(expression) and text[0].isdigit() else text
        if "<" in text:  # Another threshold may be just as true.
            return text
        places = [found.start() for found in re.finditer(r"\d", text.partition("e")[0])]
        place = rng.choice([p for p in places if p or text[0] != "0"] or places)
        return text[:place] + rng.choice("123456789") + text[place + 1 :]


def _repeated(line):
    pairs = (item.rpartition("=") for item in line[1].split("; "))
    return "\n".join(line[2].replace("§1", label).replace("§2", name) for label, _, name in pairs)


def _written(value, style):
    """Format a value. ~ is rough, r and p have no leading zero, and P and Q have their relation."""
    if style.startswith("~"):
        return format(float(f"{value:.2g}"), style[1:])
    if style == "r":
        return f"{value:.2f}".replace("0.", ".")
    if style.lower() not in ("p", "q"):
        return format(value, style)
    relation, number = ("<", "0.001") if value < 0.001 else ("=", f"{value:.3f}")
    number = number.removeprefix("0") if style.lower() == "p" else number
    return f"{relation} {number}" if style.isupper() else relation.strip("=") + number
