"""Lay a forest out for the kernel: groups of whole trees, each a depth-first list of splits."""

from itertools import pairwise

import attrs
import numba
import numpy as np

from relam import Forest, RelamError
from relam.core.arrays import Array, Flags, Floats, Integers
from relam.core.trees import LEAF

# Enough to outweigh the cost of a call, and few enough for a grove's constants to stay in cache.
_NODES_PER_GROVE = 4096

SPLIT = np.dtype(
    [
        ("threshold", np.float64),
        ("left_share", np.float32),  # the fraction of the cover that goes left
        ("left_value", np.float32),  # used if that child is a leaf
        ("right_value", np.float32),
        # The product of the shares, from the root to here, of the edges that test the same feature
        # as the edge into this split.
        ("edge_share", np.float32),
        ("feature", np.uint32),
        ("parent", np.uint32),  # a root is its own parent
        # The split that the path entered when it last tested this feature, or else the root.
        ("previous", np.uint32),
        # Its row of the kernel's workspace: 0 for a root, then a left and a right one to a level.
        ("slot", np.uint32),
        ("left_slot", np.uint32),  # the right child's is the next
        ("distinct", np.uint32),  # how many different features it and its ancestors test
        ("missing_left", np.bool_),
        ("left_is_leaf", np.bool_),
        ("right_is_leaf", np.bool_),
        ("completes_parent", np.bool_),  # whether it is the last split among its parent's children
    ],
    align=True,
)


@attrs.frozen(kw_only=True, eq=False)
class Grove:
    """Consecutive trees of a forest.

    Attributes:
        splits: `SPLIT` records, each before its descendants and left before right.
        mean: The sum of the trees' cover-weighted mean leaves.
        most_distinct: The most different features on any path.
    """

    splits: Array
    mean: float
    most_distinct: int


def plant(forest: Forest) -> list[Grove]:
    """Cut the forest into groves. A tree that is a single leaf counts only towards a mean."""
    bounds = np.append(forest.roots, len(forest.left))
    firsts = np.flatnonzero(np.diff(forest.roots // _NODES_PER_GROVE, prepend=-1))
    return [
        _grove(forest, forest.roots[first:stop], slice(bounds[first], bounds[stop]))
        for first, stop in pairwise([*firsts, len(forest.roots)])
    ]


def _grove(forest: Forest, roots: Integers, nodes: slice) -> Grove:
    # Copies of fixed types, so that one compiled function serves every library's arrays.
    is_leaf = forest.left[nodes] == LEAF
    children = np.stack([forest.left[nodes], forest.right[nodes]], axis=1).astype(np.int64)
    children -= nodes.start
    feature = forest.feature[nodes].astype(np.int64)
    threshold = forest.threshold[nodes].astype(np.float64)
    cover = forest.cover[nodes].astype(np.float64)
    roots = roots.astype(np.int64) - nodes.start

    # Compiled code checks no index, so a malformed forest must not reach it.
    entered = np.concatenate([roots, children[~is_leaf].ravel()])
    if entered.min() < 0 or entered.max() >= len(is_leaf) or np.bincount(entered).max() > 1:
        raise RelamError("The model's nodes do not form trees that lie end to end.")
    if not np.all((feature >= 0) & ~np.isnan(threshold) | is_leaf) or not np.all(cover >= 0):
        raise RelamError("The model has a negative feature or cover, or a threshold that is NaN.")

    splits = np.zeros(np.count_nonzero(~is_leaf), SPLIT)
    missing_left, value = forest.missing_left[nodes].astype(bool), forest.value[nodes].astype(float)
    count, mean = _list_splits(
        roots, is_leaf, children, feature, threshold, missing_left, cover, value, splits
    )
    return Grove(
        splits=splits[:count], mean=mean, most_distinct=int(splits["distinct"].max(initial=0))
    )


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _list_splits(
    roots: Integers,
    is_leaf: Flags,
    children: Integers,
    feature: Integers,
    threshold: Floats,
    missing_left: Flags,
    cover: Floats,
    value: Floats,
    splits: Array,
) -> tuple[int, float]:
    """Fill `splits`, and return how many the roots lead to and the sum of the trees' means."""
    count, mean = 0, 0.0
    for root in roots:
        pending = [(root, count, 0, 1.0, 1.0)]
        while pending:
            node, parent, slot, edge_share, path_share = pending.pop()
            if is_leaf[node]:
                mean += path_share * value[node]
                continue
            left, right = children[node, 0], children[node, 1]
            total = cover[left] + cover[right]
            share = cover[left] / total if total > 0 else 0.5

            split = splits[count]
            split.feature, split.threshold = feature[node], threshold[node]
            split.missing_left, split.left_share = missing_left[node], share
            split.left_is_leaf, split.left_value = is_leaf[left], value[left]
            split.right_is_leaf, split.right_value = is_leaf[right], value[right]
            split.parent, split.slot, split.edge_share = parent, slot, edge_share
            is_right = slot % 2 == 0
            split.completes_parent = slot > 0 and (is_right or splits[parent].right_is_leaf)

            previous = count
            while (
                splits[previous].slot and splits[splits[previous].parent].feature != split.feature
            ):
                previous = splits[previous].parent
            split.previous = previous
            split.distinct = splits[parent].distinct + (splits[previous].slot == 0)

            above = splits[previous].edge_share
            split.left_slot = left_slot = slot + 1 + slot % 2
            pending.append(
                (right, count, left_slot + 1, above * (1 - share), path_share * (1 - share))
            )
            pending.append((left, count, left_slot, above * share, path_share * share))
            count += 1
    return count, mean
