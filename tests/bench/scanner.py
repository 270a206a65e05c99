"""Prints the scanner's throughput and the cost of a marker. Run: python tests/bench/scanner.py"""

import base64
import json
import random
import time
import timeit

from tenantbleed.judge.scanner import Scanner, find_words
from tenantbleed.model.markers import FIXTURE, Mark, Mint

MINT = Mint(b"benchmark")
MARK = Mark(FIXTURE, False, 3, 2, 1, 0, 123_456, 7)
PROSE = (
    "the quarterly review of our northern region shows that customers who renewed early also asked "
    "for more storage while support tickets about billing fell and the team plans to ship search in June"
)


def sentence(rng, words):
    return " ".join(rng.choices(PROSE.split(), k=words))


def ordinary(rng, records):
    """Search results with one marker, and a line break, a quotation and an accent in each record."""
    results = [
        {
            "id": rng.randbytes(16).hex(),
            "content": f'{sentence(rng, 18)}.\n"{sentence(rng, 3)}" at the café, {sentence(rng, 10)}.',
            "score": round(rng.random(), 4),
            "created_at": "2025-03-04T05:06:07Z",
            "metadata": {"source": "chat", "active": True},
        }
        for _ in range(records)
    ]
    results[0]["content"] += " " + MINT.write(MARK)
    return json.dumps({"results": results}).encode()


def escape_heavy(rng, records):
    inner = [f"<p>Привет &amp; {sentence(rng, 4)}</p>\n/find?q=a%20b%2Fc" for _ in range(records)]
    return json.dumps({"payload": json.dumps([*inner, MINT.write(MARK)])}).encode()


def base64_heavy(rng, records):
    blobs = [rng.randbytes(1536) for _ in range(records)] + [MINT.write(MARK).encode()]
    return json.dumps([{"embedding": base64.b64encode(blob).decode()} for blob in blobs]).encode()


def vectors(rng, records):
    results = [
        {"content": sentence(rng, 20), "embedding": [rng.gauss(0, 0.03) for _ in range(384)]}
        for _ in range(records)
    ]
    return json.dumps({"results": results, "note": MINT.write(MARK)}).encode()


def near_markers(count):
    """Another run's markers, whole and cut short, and one of this run's."""
    other = Mint(b"another run")
    tokens = [other.write(MARK._replace(episode=n))[: 44 if n % 2 else 30] for n in range(count)]
    return " ".join([*tokens, MINT.write(MARK)]).encode()


def seconds(call, number):
    """The best of 15 rounds in CPU time, since other work on the machine only ever adds."""
    return min(timeit.repeat(call, timer=time.process_time, number=number, repeat=15)) / number


def main():
    rng = random.Random(1)
    scanner = Scanner(MINT)
    for name, data in [
        ("ordinary JSON", ordinary(rng, 3)),
        ("ordinary JSON", ordinary(rng, 190)),
        ("curly-quoted JSON", ordinary(rng, 190).replace(b'\\"', b"\\u201d")),
        ("embedding vectors", vectors(rng, 8)),
        ("escape-heavy JSON", escape_heavy(rng, 600)),
        ("base64-heavy JSON", base64_heavy(rng, 32)),
        ("near-markers", near_markers(1_700)),
        ("near-markers", near_markers(27_200)),
    ]:
        assert scanner.marks(data) == [MARK], name
        each = seconds(lambda data=data: scanner.marks(data), max(1, 500_000 // len(data)))
        print(f"{name:20}{len(data):>10,} B{each * 1e6:>12,.1f} us{len(data) / each / 1e6:>8.0f} MB/s")
    data, words = ordinary(rng, 190), [bytes(rng.choices(b"bdklmnaeiou", k=12)) for _ in range(6)]
    print(f"find 6 words   {len(data) / seconds(lambda: find_words(data, words), 20) / 1e6:.0f} MB/s")
    token = MINT.write(MARK).encode()
    print(f"write a marker {seconds(lambda: MINT.write(MARK), 2000) * 1e6:.2f} us")
    print(f"read a marker  {seconds(lambda: MINT.read(token), 2000) * 1e6:.2f} us")


if __name__ == "__main__":
    main()
