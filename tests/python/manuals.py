"""The examples of the manuals, for the tests to run."""
import re
from pathlib import Path

MANUALS = Path(__file__).absolute().parents[2] / "man"


def example(manual, heading, index=0):
    """One of the fenced texts under a heading of that page in man/."""
    text = (MANUALS / manual).read_text()
    section = re.split(rf"(?m)^\.S[hs] {heading}$", text)[1]
    fenced = re.findall(r"(?ms)^\.Bd [^\n]*\n(.*?)^\.Ed", section)[index]
    return fenced.replace(r"\(aq", "'").replace(r"\e", "\\")
