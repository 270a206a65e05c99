"""A Hypothesis strategy for any mark that fits a marker."""

from hypothesis import strategies as st

from tenantbleed.model.markers import Mark

WIDTHS = {
    "kind": 2,
    "scoped": 1,
    "tenant": 20,
    "user": 17,
    "session": 4,
    "alias": 8,
    "episode": 40,
    "slot": 12,
}
marks = st.builds(
    Mark,
    **{name: st.booleans() if bits == 1 else st.integers(0, 2**bits - 1) for name, bits in WIDTHS.items()},
)
