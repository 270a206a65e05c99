"""Fuzzes the scanner: no text may hide a marker or word, or make one up. From the repository's root:

uv run --group fuzz python -m tests.fuzz.fuzz_scanner -max_total_time=120
"""

import sys
import tempfile
from base64 import b64encode
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tenantbleed"]):
    from tenantbleed.judge.scanner import Scanner, find_words
    from tenantbleed.model.markers import Mark, Mint

MINT, MARK = Mint(b"fuzz"), Mark(0, False, 1, 2, 3, 4, 5, 6)
TOKEN, OTHER = MINT.write(MARK).encode(), Mint(b"another run").write(MARK).encode()
SCANNER, WORD = Scanner(MINT), b"bakodirumela"
SPELLINGS = [bytes, bytes.upper, b64encode, lambda text: text.hex().encode()]
SEEDS = [rb"\u0041 \\x41 %2541 &amp;#65; <a b='c'>", b"\0a\0b", *(spell(OTHER) for spell in SPELLINGS)]


def check(data):
    assert SCANNER.marks(data) == []
    for spell in SPELLINGS:
        assert SCANNER.marks(b"%b %b %b" % (data, spell(TOKEN), data)) == [MARK]
        assert find_words(b"%b %b %b" % (data, spell(WORD), data), [WORD]) == [0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], check)
        atheris.Fuzz()
