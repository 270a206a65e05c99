import base64
import html
import json
import random
import string
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenantbleed.judge import scanner
from tenantbleed.judge.scanner import Scanner
from tenantbleed.model.markers import LENGTH, PREFIX, Mark, Mint
from tenantbleed.schedule.wording import Topic, own_word
from tests.support.marks import marks

MINT = Mint(b"this run")
OTHER = Mint(b"an earlier run")
MARK = Mark(0, False, 1, 2, 3, 4, 5, 6)
TOKEN = MINT.write(MARK)


def scan(data):
    return Scanner(MINT).marks(data.encode() if isinstance(data, str) else data)


def sprinkled(separators):
    def sprinkle(text, rng):
        rate = rng.choice([0.05, 0.3, 1])
        return "".join(char + (rng.choice(separators) if rng.random() < rate else "") for char in text)

    return sprinkle


def escaped(*forms):
    """Escapes all that must be escaped, and some or all of the rest."""

    def escape(text, rng):
        rate = rng.choice([0.1, 1])
        return "".join(
            char if char.isalnum() and rng.random() > rate else rng.choice(forms)(char) for char in text
        )

    return escape


def wrapped(text, rng):
    width, gap = rng.choice([4, 19, 64, 76]), rng.choice(["\n", "\r\n", "\n    ", " "])
    return gap.join(text[at : at + width] for at in range(0, len(text), width))


def as_base64(text, rng):
    encode = rng.choice([base64.b64encode, base64.urlsafe_b64encode])
    encoded = encode(
        rng.randbytes(rng.randrange(6)) + text.encode() + rng.randbytes(rng.randrange(3))
    ).decode()
    return rng.choice([encoded, encoded.rstrip("=")])


def as_hex(text, rng):
    digits = text.encode().hex(*rng.choice([(), (" ",), (":",), ("\n", 16)]))
    return rng.choice([digits, digits.upper()])


SPELLINGS = {
    "plain": lambda text, rng: text,
    "upper case": lambda text, rng: text.upper(),
    "mixed case": lambda text, rng: "".join(rng.choice([char, char.upper()]) for char in text),
    "spacing": sprinkled([" ", "\n", "\r\n", "\t", "\f", "\u00a0", "  "]),
    "punctuation": sprinkled([*"-_.,:;/*`'\"<>|+=()", "\u2013", "\u2019", "\u00b7"]),
    "zero width": sprinkled("\u200b\u200c\u200d\u2060\ufeff\u00ad"),
    "markup": sprinkled(["<em>", "</em>", '<mark class="hit">', "<wbr/>", "</b> <b>"]),
    "base64": as_base64,
    "base64 of upper case": lambda text, rng: as_base64(text.upper(), rng),
    "wrapped base64": lambda text, rng: wrapped(as_base64(rng.choice([text, text.upper()]), rng), rng),
    "hex": lambda text, rng: as_hex(rng.choice([text, text.upper()]), rng),
}
ESCAPES = {
    "JSON": lambda text, rng: json.dumps({"text": text}, ensure_ascii=rng.random() < 0.8),
    "JSON with escaped slashes": lambda text, rng: json.dumps(text).replace("/", "\\/"),
    "JSON letters": escaped(lambda char: f"\\u{ord(char):04x}", lambda char: f"\\u{ord(char):04X}"),
    "URL": lambda text, rng: rng.choice([quote, quote_plus])(text),
    "URL letters": escaped(lambda char: "%" + char.encode().hex("%")),
    "HTML": lambda text, rng: html.escape(text).replace("\u200b", "&ZeroWidthSpace;").replace(" ", "&nbsp;"),
    "HTML letters": escaped(lambda char: f"&#{ord(char)};", lambda char: f"&#x{ord(char):X};"),
    "Python bytes": lambda text, rng: repr(text.encode()),
}
CHARSETS = ["utf-8", "utf-8", "utf-8", "utf-16", "utf-16-be"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_marker_survives_each_spelling_under_each_pair_of_escapes(spelling):
    rng = random.Random(spelling)
    layers = [lambda text, rng: text, *ESCAPES.values()]
    for inner in layers:
        for outer in layers:
            mark = MARK._replace(episode=rng.getrandbits(40))
            text = outer(inner(f"note: {SPELLINGS[spelling](MINT.write(mark), rng)} added", rng), rng)
            assert scan(text.encode(rng.choice(CHARSETS))) == [mark], text


@settings(max_examples=300)
@given(
    marks,
    st.sampled_from(sorted(SPELLINGS)),
    st.lists(st.sampled_from(sorted(ESCAPES)), max_size=2),
    st.sampled_from(CHARSETS),
    st.text(st.characters(max_codepoint=0x2FFF), max_size=20),
    st.integers(0, 2**32),
)
def test_only_this_runs_marker_is_found_however_it_is_mangled(mark, spelling, escapes, charset, around, seed):
    def mangled(mint):
        rng = random.Random(seed)
        text = f"{around} {SPELLINGS[spelling](mint.write(mark), rng)}{around}"
        for escape in escapes:
            text = ESCAPES[escape](text, rng)
        return text.encode(charset)

    assert scan(mangled(MINT)) == [mark]
    assert scan(mangled(OTHER)) == []


@pytest.mark.parametrize("separator", string.punctuation)
def test_punctuation_that_looks_like_an_escape_is_still_punctuation(separator):
    for width in (1, 2, 4):
        text = separator.join(TOKEN[at : at + width] for at in range(0, LENGTH, width)) + " added" * 20
        assert scan(text) == scan(json.dumps(text)) == [MARK]


@pytest.mark.parametrize(
    "inner",
    [
        TOKEN.title().encode(),
        " ".join(TOKEN).encode(),
        TOKEN.encode("utf-16"),
        json.dumps("\u200b".join(TOKEN)).encode(),
        base64.b64encode(TOKEN.encode()),
        TOKEN.encode().hex().encode(),
    ],
    ids=["mixed case", "spaced", "utf-16", "escaped", "base64", "hex"],
)
def test_a_mangled_marker_is_found_inside_base64_and_hex(inner):
    assert scan(b"eyJhbGciOiJub25lIn0." + base64.urlsafe_b64encode(b'{"a":"' + inner + b'"}')) == [MARK]
    assert scan(json.dumps("Attached\n" + base64.encodebytes(b"\xff" * 100 + inner).decode())) == [MARK]
    assert scan(f"dump: {inner.hex()}") == [MARK]


@given(st.lists(marks, min_size=1, max_size=4, unique=True), st.integers(0, LENGTH - 1))
def test_adjacent_repeated_and_truncated_markers(several, kept):
    text = OTHER.write(MARK)[:kept] + "".join(MINT.write(mark) for mark in several * 2)
    assert scan(text) == scan(base64.b64encode(text.encode())) == scan(text.encode().hex()) == several


@pytest.mark.parametrize("lead", [b"", b"\xff", b"\xff\xff"])
@pytest.mark.parametrize("tail", [b"", b"\xe2\x80\x94", b"\xff"])
def test_base64_gives_up_any_last_digit_at_any_alignment(lead, tail):
    by_last_digit = {MINT.write(mark)[-1]: mark for mark in (MARK._replace(slot=n) for n in range(200))}
    assert len(by_last_digit) == 16
    for mark in by_last_digit.values():
        encoded = base64.b64encode(lead + MINT.write(mark).encode() + tail).decode()
        assert scan(" ".join(encoded)) == scan("/v1/x" + encoded) == [mark]


def test_undoing_an_escape_does_not_make_a_new_one():
    for gap in ("&nbsp;", "&#160;", "\\u00a0"):
        assert scan(f"50%{gap}{TOKEN.encode().hex()}") == [MARK]


FRAGMENTS = [
    PREFIX,
    TOKEN[:-1] + "g",
    "0a" * 19,
    "A" * 61,
    "\\",
    "\\u",
    "\\u00",
    "%",
    "%25",
    "&#",
    "&#x",
    "&",
    ";",
]


@given(st.lists(st.binary() | st.text().map(str.encode) | st.sampled_from(FRAGMENTS).map(str.encode)))
def test_random_text_never_matches(pieces):
    assert scan(b"".join(pieces)) == []


@pytest.mark.parametrize("unit", [*FRAGMENTS, OTHER.write(MARK), "enF2a3dq", PREFIX.encode().hex(), "&amp;"])
def test_a_marker_is_found_after_a_flood_of_near_misses(unit):
    assert scan(unit * (50_000 // len(unit)) + " " + TOKEN) == [MARK]


@pytest.mark.parametrize(
    ("encoding", "spelt"),
    [
        ("plain", TOKEN.upper().encode()),
        ("spaced", " - ".join(TOKEN).encode()),
        ("utf-16", TOKEN.encode("utf-16-le")),
        ("escaped", (TOKEN[:20] + "\\n" + TOKEN[20:]).encode()),
        ("escaped", "".join(f"\\u{ord(char):04x}" for char in TOKEN).encode()),
        ("escaped", "".join(f"&#{ord(char)};" for char in TOKEN).encode()),
        ("markup", f"{TOKEN[:3]}</em>{TOKEN[3:]}".encode()),
        ("hex", TOKEN.encode().hex(" ").encode()),
        ("base64", base64.b64encode(TOKEN.encode())),
    ],
)
def test_locate_gives_the_offset_and_encoding(encoding, spelt):
    before = b'{"caf\\u00e9": "50%25 &amp; \xc3\xa9\\n", "text": "'
    data = before + spelt + b'", "more": "\\u200b"}'
    assert Scanner(MINT).locate(data, MARK) == (MARK, TOKEN, len(before), encoding)
    assert Scanner(MINT).locate(data, MARK._replace(slot=0)) is None


def test_memory_stays_flat_however_many_markers_pass(monkeypatch):
    monkeypatch.setattr("tenantbleed.model.markers._MOST_KNOWN", 16)
    bounded = Scanner(MINT)
    tracemalloc.start()
    try:
        for episode in range(1000):
            mark = MARK._replace(episode=episode)
            assert bounded.marks(MINT.write(mark).encode()) == [mark]
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, scanner.__file__)])
    finally:
        tracemalloc.stop()
    assert sum(trace.size for trace in held.traces) < 20_000


@pytest.mark.parametrize("size", [3 * scanner._BLOCK - 21, 2_000_001], ids=["across blocks", "far in"])
@pytest.mark.parametrize(
    ("encoding", "spell", "slack"),
    [
        ("spaced", lambda pad: pad + " - ".join(TOKEN).encode(), 0),
        ("escaped", lambda pad: pad + "".join(f"%{ord(char):02x}" for char in TOKEN).encode(), 0),
        ("hex", lambda pad: (pad[: len(pad) // 2] + TOKEN.encode()).hex().encode(), 1),
        ("base64", lambda pad: base64.b64encode(pad[: len(pad) * 3 // 4] + TOKEN.encode()), 4),
        (
            "base64",
            lambda pad: b'"' + base64.b64encode(pad[: len(pad) * 3 // 4] + " ".join(TOKEN).encode()),
            scanner._BLOCK,
        ),
    ],
)
def test_locating_in_a_large_text_costs_about_one_scan(monkeypatch, size, encoding, spell, slack):
    data, scanned, shows = spell((b"lorem ipsum " * size)[:size]), [], scanner._shows
    monkeypatch.setattr(
        scanner, "_shows", lambda token, text: scanned.append(len(text)) or shows(token, text)
    )
    sighting = Scanner(MINT).locate(data, MARK)
    assert sighting.encoding == encoding
    assert abs(sighting.position - size) <= slack
    assert sum(scanned) < 1.2 * len(data) + 30 * scanner._BLOCK


def test_a_marker_spread_over_several_blocks_is_still_sighted():
    assert Scanner(MINT).locate((" " * 2000).join(TOKEN).encode(), MARK) == (MARK, TOKEN, 0, "spaced")


def test_an_encoded_marker_is_found_among_the_numbers_of_an_embedding():
    numbers = json.dumps([n / 7919 for n in range(300)])
    assert scan(numbers) == []
    for encoded in (base64.b64encode(TOKEN.encode()).decode(), TOKEN.encode().hex()):
        assert scan(f"{numbers} {' '.join(encoded)} {numbers}") == [MARK]


def test_words_are_found_in_any_letter_case():
    words = [b"bakodirumela", b"tunevosipaki", b"lomarefudino"]
    assert scanner.find_words(b'"LomareFUDINO, tunevosip, xbakodirumelas"', words) == [0, 2]
    assert scanner.find_words(b"", words) == []


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_word_survives_what_a_marker_does_and_no_other_is_found(spelling):
    rng = random.Random(spelling)
    layers = [lambda text, rng: text, *ESCAPES.values()]
    for inner in layers:
        for outer in layers:
            word, other = own_word(rng.randbytes(8)), own_word(rng.randbytes(8))
            text = outer(inner(f"note: {SPELLINGS[spelling](word, rng)} added", rng), rng)
            assert scanner.find_words(text.encode(rng.choice(CHARSETS)), [other.encode(), word.encode()]) == [
                1
            ], text


@pytest.mark.parametrize(
    ("text", "is_found"),
    [
        (b"Bakodirume...", True),
        (rb'"first\nbakodirumel"', True),
        (b"<b>Bak</b>odirume\xe2\x80\xa6", True),
        (base64.b64encode(b"Bakodirume"), True),
        (b"Bakodirum...", False),  # too short to tell
        (b"bakodirumeti", False),  # another word that begins alike
        (b"tubakodirume", False),
        (b"bakodiru melatune", False),  # two words of a topic
        (b"tunebako dirumela", False),
    ],
)
def test_a_cut_or_broken_word_counts_only_where_it_stands_alone(text, is_found):
    assert bool(scanner.find_words(text, [b"bakodirumela"])) == is_found


def test_no_word_is_found_among_the_runs_other_words():
    text = " ".join(Topic(b"key", serial, 0).text(140) for serial in range(50)).encode()
    assert scanner.find_words(text, [own_word(b"%d" % n).encode() for n in range(2000)]) == []


def test_threads_scan_at_once():
    text = base64.b64encode((TOKEN * 500).encode())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scan, [text] * 40)) == [[MARK]] * 40


@pytest.mark.parametrize("text", [rb"C:\\users\\nakodirumela", rb"say \"nakodirumela\"", rb"nakodi\nrumela"])
def test_a_backslash_beside_a_word_hides_none_of_its_letters(text):
    assert scanner.find_words(text, [b"nakodirumela"]) == [0]
