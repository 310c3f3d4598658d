"""Weights of evidence, and the information value that they add up to."""

import numpy as np

from igspark.measures.arrays import Array, ratio


def weights_of_evidence(
    table: Array, positives: Array, others: Array, rows: Array
) -> tuple[Array, Array]:
    """Each bin's weight of evidence, and its term of its table's information value."""
    all_positives, all_others, all_rows = (
        np.bincount(table, own)[table] for own in (positives, others, rows)
    )
    # Half a row, of mean weight, goes to each class of a bin that lacks one.
    half = ratio(all_positives + all_others, 2 * all_rows) * ((positives > 0) != (others > 0))
    one, other = ratio(positives + half, all_positives), ratio(others + half, all_others)
    woe = np.log(ratio(one, other), out=np.zeros(len(one)), where=one * other > 0)
    return woe, (one - other) * woe
