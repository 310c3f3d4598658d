"""A job notices a break, says what changed and when, and stays quiet otherwise."""

import re
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.jobs import DAILY, INPUT, PLAIN, results
from tests.support import customers, write_day

ROWS = 6000
FORGETFUL = re.sub(r"(?s)\[history\].*?28|max_drift = 0.1", "", DAILY)
CLEAN = customers(ROWS, 4)
Y, RNG = CLEAN["churned"], np.random.default_rng(0)
BREAKS = {
    "no positives": ({"churned": Y & False}, "label_rate", None, None),
    "inverted": ({"churned": ~Y}, "reversed", "age", "country = de"),
    "no labels": ({"churned": pa.array(Y, mask=RNG.random(ROWS) < 0.9)}, "unlabelled", None, None),
    "no segment": ({"country": ["de", "fr"] * 3000}, "segment_gone", None, "country = jp"),
    "twice the rows": ({"rows": 2 * ROWS}, "rows", None, None),
    "a tenth": ({"rows": ROWS // 10}, "rows", None, None),
    "no column": ({"age": None}, "column_gone", "age", None),
    "no values": ({"age": pa.nulls(ROWS, pa.int32())}, "all_missing", "age", "country = de"),
    "shuffled": ({"age": customers(ROWS, 99)["age"]}, "gain_drop", "age", "country = de"),
    "leak": ({"noise": Y + RNG.normal(size=ROWS) / 9}, "gain_jump", "noise", "country = de"),
    "new leak": ({"refund": Y * 5}, "gain_jump", "refund", "country = de"),
}


def events(day):
    return {
        (own["alert"], own["feature"], own["segment"]): own
        for listed in results(day)["events"]
        for own in listed
    }


def states(day):
    return {key[0]: (own["state"], own["first_seen"].day) for key, own in events(day).items()}


@pytest.mark.parametrize("conf", [DAILY, FORGETFUL], ids=["history", "no history"])
@pytest.mark.slow
def test_each_break_after_three_clean_days(run, conf):
    for day in (1, 2, 3, 4):
        write_day(INPUT, day, ROWS)
        assert run(day, conf).status == 0
    for name, (changes, *key) in BREAKS.items():
        write_day(INPUT, 4, **{"rows": ROWS} | changes)
        done = run(4, conf)
        assert done.status == 3 and tuple(key) in events(4), name
        assert key[0] in done.err.partition(" new=")[2], name
        assert any(key[0] in own for own in results(4)["alerts"]), name
    assert "leak" in results(4).loc["refund", "flags"].iloc[0]
    assert run(4, conf.replace('"fail"', '"warn"')).status == 0


def test_an_event_has_its_values_and_a_column_that_has_gone_is_last(run):
    for day in (1, 2, 3):
        write_day(INPUT, day, 1000 * (9 + day))
    write_day(INPUT, 4, 1000, age=None)
    said = run(4).err
    own = events(4)["rows", None, None]
    assert (own["before"], own["after"], own["first_seen"]) == (11_000, 1000, date(2027, 1, 4))
    assert "New: The number of rows went from 11,000 to 1,000." in said
    last = results(4).iloc[-1]
    assert last.name == "age" and "gone" in last["flags"] and np.isnan(last["pick_order"])
    page = Path("reports/churn-2027-01-04.html").read_text()
    assert page.index("churn, 2027-01-04") < page.index(own["message"]) < page.index("<svg")


def test_a_break_goes_on_hides_no_other_and_is_announced_before_it_is_normal(run):
    seen, conf = {}, PLAIN.replace("report =", "# report =")
    for day in range(1, 22):
        rng, rows = np.random.default_rng(day), 2000
        rate = 0.1 if day < 4 else 0.3 if day < 6 else 0.7
        plain = {"plan": ["a"] * rows, "age": None, "noise": None, "calls": None}
        write_day(INPUT, day, rows, churned=rng.random(rows) < rate, **plain)
        done = run(day, conf)
        seen[day] = done.status, states(day).get("label_rate")
        assert ("taken as normal" in done.err) == (day == 20)
        assert ('ongoing=["label_rate"]' in done.err) == (day == 5 or 6 < day < 20)
    assert [seen[day] for day in (3, 4, 5, 6, 7, 19, 20, 21)] == [
        (0, None),
        *((3, ("new", 4)), (3, ("ongoing", 4))),
        *((3, ("new", 6)), (3, ("ongoing", 6)), (3, ("ongoing", 6))),
        *((0, ("accepted", 6)), (0, None)),
    ]


def test_a_long_outage_ends_without_becoming_the_standard(run):
    for day in range(1, 9):
        broken = {"churned": np.arange(3000) < 30} if 3 <= day <= 6 else {}
        write_day(INPUT, day, **broken)
        assert run(day).status == (3 if broken else 0)
    assert states(7) == {"label_rate": ("ended", 3), "gain_drop": ("ended", 3)} and not states(8)


def test_small_segments_and_a_weekly_rhythm_stay_quiet(run):
    for day in range(2, 13):
        rng, rows = np.random.default_rng(99 + day), 1600 if day % 7 in (2, 3) else 4000
        country = rng.choice(["de", "fr", "jp"], rows, p=[0.8, 0.18, 0.02])
        write_day(INPUT, day, rows, country=country, a=rng.normal(size=rows), b=rng.random(rows))
        assert run(day, DAILY).status == 0
    fine = {"a": rng.normal(size=rows), "b": rng.random(rows), "fresh": [1, 2] * 2000}
    write_day(INPUT, 13, rows, country=[*country[10:], *["nz"] * 10], **fine)
    done = run(13, DAILY)
    assert done.status == 0 and "New segments: 'country = nz'" in done.err
    assert "New columns: 'fresh'" in done.err


def test_a_day_that_leaked_does_not_make_a_column_the_best(run):
    for day in (1, 2, 3, 4):
        leak = {"noise": customers(3000, day)["churned"] * 1.0} if day == 2 else {}
        write_day(INPUT, day, **leak)
        done = run(day)
    assert done.status == 0 and "leaves them out" in done.err
    assert results(4).loc["noise", "heldout_gain"] < 0.001


def test_an_event_ends_when_its_column_is_no_longer_scored(run):
    conf = re.sub(r"max_\w+ = .*", "", PLAIN)
    for day in (1, 2, 3):
        write_day(INPUT, day, ROWS, **{"age": np.zeros(ROWS)} if day == 3 else {})
        done = run(day, conf)
    assert done.status == 3 and states(3) == {"gain_drop": ("new", 3)}
    write_day(INPUT, 4, ROWS)
    assert run(4, conf.replace("[select]", 'exclude = ["age"]\n[select]')).status == 0
    assert states(4) == {"gain_drop": ("ended", 3)}
