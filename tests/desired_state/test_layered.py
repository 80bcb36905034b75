from hypothesis import given
from hypothesis import strategies as st

from desired_state import layered
from desired_state.layered import Layered

KEYS = range(6)
changes = st.lists(st.tuples(st.sampled_from(KEYS), st.sampled_from([None, "a", "b"])), max_size=5)


@given(st.lists(st.tuples(st.integers(0, 20), changes), max_size=12), st.sampled_from([0, 2, 100]))
def test_copies_behave_as_copies_of_a_dict_do(steps, most_changes):
    usual, layered.MOST_CHANGES = layered.MOST_CHANGES, most_changes
    versions = [(Layered(), {})]
    try:
        for origin, edits in steps:
            ours, plain = (each.copy() for each in versions[origin % len(versions)])
            for key, value in edits:
                ours.put(key, value)
                plain = {name: each for name, each in (plain | {key: value}).items() if each}
            versions.append((ours, plain))
    finally:
        layered.MOST_CHANGES = usual

    for ours, plain in versions:
        assert (dict(ours), dict(ours.items()), len(ours)) == (plain, plain, len(plain))
        assert [(key in ours, ours.get(key)) for key in KEYS] == [
            (key in plain, plain.get(key)) for key in KEYS
        ]
        assert [ours == other for other, _ in versions] == [plain == other for _, other in versions]
