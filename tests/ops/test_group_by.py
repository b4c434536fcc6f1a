import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import selection_reference as reference
from programs import Cases
from samples import INTEGERS, edge_values, random_bits, random_keys

import jax_baracuda as jb

pytestmark = pytest.mark.usefixtures("device")


def add(cases, keys, num_groups, inverse=True):
    expected = reference.group_by(keys, num_groups)[: 2 + inverse]
    cases.add(expected, jb.group_by, keys, num_groups, return_inverse=inverse)


def test_keys_of_any_width_that_are_out_of_range_come_last(implementation):
    """Some are in range once they are cut to a narrower type."""
    with Cases(implementation, "group_by") as cases:
        for dtype in INTEGERS if implementation == "native" else INTEGERS[::7] + INTEGERS[3:4]:
            wrapping = (np.uint64(1) << np.uint64([8, 16, 32]) | np.uint64(1)).astype(dtype)
            pool = np.concatenate([edge_values(dtype), wrapping, np.arange(6).astype(dtype)])
            for length in (50, 7001) if implementation == "native" else (50,):
                add(cases, pool[random_keys((2, length), len(pool), outside=0)], 5)


def test_more_groups_than_the_dtype_has_values(implementation):
    with Cases(implementation, "group_by") as cases:
        add(cases, random_bits((2, 700), np.int8), 300)
        add(cases, random_bits(9001, np.uint16), 70_000, inverse=False)


def test_any_rank_and_nothing_to_group(implementation):
    problems = [((1,), 1), ((2, 1, 3, 7), 4), ((2, 9), 0), ((3, 0), 2), ((0, 4), 2), ((0,), 0)]
    with Cases(implementation, "group_by") as cases:
        for shape, num_groups in problems:
            add(cases, random_keys(shape, num_groups), num_groups)


@pytest.mark.parametrize("length", [4096, 4097, 50_001])
def test_one_pass_and_several_in_short_and_long_rows(length):
    with Cases("native", "group_by") as cases:
        for i, num_groups in enumerate([0, 1, 255, 256, 511, 512, 513, 65_536, 2**18 + 1]):
            add(cases, random_keys((3, length), num_groups), num_groups, inverse=i % 2 == 0)


def test_rows_that_are_skewed_sorted_or_all_outside():
    ramp = np.arange(100_003, dtype=np.int32)
    rows = [
        0 * ramp + 7,
        ramp // 101,
        ramp[::-1] // 101,
        -ramp - 1,
        (ramp % 997 == 0) * ramp % 1000,
    ]
    with Cases("native", "group_by") as cases:
        for num_groups in (8, 1000, 1_000_003):
            add(cases, np.stack(rows), num_groups)


def test_many_short_rows():
    with Cases("native", "group_by") as cases:
        for shape, num_groups in [((70_001, 3), 2), ((1001, 33), 600), ((65, 1025), 8)]:
            add(cases, random_keys(shape, num_groups), num_groups)


def test_keys_may_be_sub_byte_integers():
    with Cases("native", "group_by") as cases:
        for dtype in (jnp.int4, jnp.uint4):
            add(cases, random_bits(40, dtype), 12)


def test_groups_are_an_immutable_pytree_that_does_not_unpack():
    groups = jb.group_by(np.int32([1, 0, 1]), 2)
    lists = jax.tree.map(lambda x: x.tolist(), groups)
    assert isinstance(lists, jb.Groups)
    assert (lists.order, lists.counts, lists.inverse) == ([1, 0, 2], [1, 2], None)
    with pytest.raises(dataclasses.FrozenInstanceError):
        groups.order = None
    with pytest.raises(TypeError, match=r"unpacked.*order, counts and inverse"):
        _, _ = groups
    with pytest.raises(TypeError, match=r"indexed, here by 0.*order, counts and inverse"):
        groups[0]
