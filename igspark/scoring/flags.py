"""Warnings about a feature that its scores alone would not give."""

from typing import Any

import numpy as np

from igspark.measures.arrays import Array, ratio
from igspark.measures.impurity import entropy_mass
from igspark.scoring.numbers import MANY_VALUES
from igspark.scoring.readings import LEAK_ROWS, LEAK_SHARE
from igspark.scoring.tables import FeatureTables

ENTITY_BITS = 30


def flags_of(tables: FeatureTables) -> dict[str, Array]:
    numeric, levels = tables["numeric"], tables["levels"]
    identifier = np.isin(tables["feature"], identifiers(tables))
    constant = np.maximum(tables["distinct"] * numeric, levels) + (tables["missing"] > 0) <= 1
    chance = (margin_over_chance(tables, tables.measured) <= 0) & ~constant
    no_cut = numeric & (levels <= 1) & (tables.summarizer.binning.method == "mdl")
    no_cut &= ~np.isin(tables["feature"], [*tables.summarizer.kinds.cuts])
    return {
        "constant": constant,
        "identifier": identifier,
        "leak": _leaks(tables, identifier, chance),
        "chance": chance,
        "no_cut": no_cut & ~constant,
    }


def margin_over_chance(tables: FeatureTables, own: Array) -> Array:
    """The bits that each table saves beyond what noise of its shape gets 1 time in 25.

    That bar hardly depends on the rows or the label's rate. It was fitted to simulated noise.
    """
    levels = np.maximum(own["levels"], own["distinct"]) + (own["missing"] > 0)
    freedom = np.maximum(levels - 1, 1) * max(len(tables.classes) - 1, 1)
    bar = (
        1.5 + np.minimum(0.45 * np.log2(freedom), 2) + np.log2(np.maximum(own["readings"], 1.0)) / 2
    )
    return tables.evidence(own) - bar


def luck_among(columns: Any) -> Array:
    """How many bits further the luckiest of so many noise columns goes."""
    return 1.35 * np.log2(np.maximum(columns, 1.0))


def identifiers(tables: FeatureTables) -> Array:
    """The features that name a row or an entity, judged over all the segments."""
    if tables.known_identifiers is not None:
        return tables.known_identifiers
    own, kinds, schema = tables.overall, tables.summarizer.kinds, tables.plan.schema
    values, share, dispersion = own["levels"], own["unique_share"], own["dispersion"]
    is_unique = (values >= 10) & (2 * values >= own["rows"])
    is_unique |= (
        (values >= 30)
        & (share >= 0.8)
        & ((200 * values >= own["rows"]) | (2 * own["missing"] > own["rows"]))
    )
    explains_half = 2 * own["values_saving"] >= own["rows"] * own["label_entropy"]
    is_key = (values > MANY_VALUES) & ((dispersion * share <= 1) | explains_half)
    is_key |= (values >= 100) & (dispersion < 0.5) & explains_half
    is_idle = margin_over_chance(tables, own) <= 0
    # An amount that each entity repeats looks like a key, until folds show that its order matters.
    is_entity = (own["feature"] == schema.entity_input) | own["shares_label"]
    is_entity &= is_idle | (schema.entity is None)
    found = (~own["numeric"] & (is_unique | is_key)) | is_entity
    found |= own["is_serial"] | (
        is_idle & (own["is_even"] | (own["is_long"] & (own["distinct"] >= 10)))
    )
    # Customers repeat unevenly in a table of orders. Nothing is lost if it tells nothing.
    found |= (
        ~own["numeric"]
        & is_idle
        & (values > MANY_VALUES)
        & (own["rows"] - own["missing"] < 20 * values)
    )
    found |= own["has_emails"] & (is_idle | (values >= 100))
    return own["feature"][found & ~np.isin(own["feature"], [*kinds.named, *kinds.numeric])]


def entity_of(tables: FeatureTables) -> int | None:
    """An identifier that repeats, and whose rows share their label more than chance allows."""
    bits: dict[int, float] = {}
    for table in tables.in_quick_order(
        np.flatnonzero(np.isin(tables["feature"], identifiers(tables)))
    ):
        own, feature = tables.measured[table], int(tables["feature"][table])
        # Of several numbers, take one that was handed out, or else the longest.
        size = 99 * own["is_serial"] + np.log10(1.0 + abs(float(own["middle"][0])))
        shared = own["shares_label"] * (ENTITY_BITS + 1 + size / 99)
        if not own["numeric"]:  # less what it tells merely by being filled in
            parts = _by_presence(tables, table)
            told = entropy_mass(parts.sum(axis=0)) - entropy_mass(parts.T).sum()
            shared = max(shared, own["values_saving"] - told)
        bits[feature] = bits.get(feature, 0) + shared
    best = max(bits, key=bits.__getitem__, default=None)
    return best if best is not None and bits[best] > ENTITY_BITS else None


def _leaks(tables: FeatureTables, identifier: Array, chance: Array) -> Array:
    is_binary = len(tables.classes) == 2
    share = ratio(tables["heldout_gain"], tables["label_entropy"]) * ~identifier
    # A column that explains half the label is suspect if it dwarfs all those that don't.
    segment, is_strong = np.unique(tables["segment"], return_inverse=True)[1], share >= 0.5
    rivals = np.full(len(tables), -1.0)
    np.maximum.at(rivals, segment[~is_strong & ~identifier], share[~is_strong & ~identifier])
    dwarfs = is_strong & (rivals[segment] >= 0) & (share >= 10 * rivals[segment])
    is_sure = tables.evidence(tables.measured) >= 30
    leak = (((share >= 0.9) | dwarfs) & is_sure) | (tables["gives_away"] & is_binary & ~chance)
    for table in tables.in_quick_order(np.flatnonzero(identifier)):
        parts = _by_presence(tables, table)
        rarer, totals = parts.sum(axis=0).argmin(), parts.sum(axis=1)
        given = parts[:, rarer] @ (parts[:, rarer] >= 0.99 * totals)
        leak[table] = is_binary and given >= max(LEAK_ROWS, LEAK_SHARE * parts[:, rarer].sum())
    return leak


def _by_presence(tables: FeatureTables, table: int) -> Array:
    """Rows by class: with no value, with the commonest (which may be a blank), and the others."""
    _, counts, rest, missing, _ = tables.contingency(table, "rows")
    first = 0 if tables["numeric"][table] else 1
    return np.array([missing, counts[:first].sum(axis=0), counts[first:].sum(axis=0) + rest])
