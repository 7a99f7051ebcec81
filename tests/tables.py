"""Tables and cells that several tests share."""

import numpy as np

from trainers.data import tabular

DATES = {
    **dict.fromkeys(["2024-03-05", "2024/3/5", "2024.03.05", "20240305", "２０２４－０３－０５"], "2024-03-05"),
    **dict.fromkeys(["2024年3月5日", "2024年03月05号 星期二", "24年3月5日", "2024 年 3 月 5 日"], "2024-03-05"),
    **dict.fromkeys(["5 March 2024", "5-Mar-24", "05MAR2024", "Mar. 5, 2024", "2024-Mar-05"], "2024-03-05"),
    **dict.fromkeys(["Tuesday, March 5th, 2024", "5th of March 2024", "Tue 5 Mar 2024"], "2024-03-05"),
    **dict.fromkeys(["2024-03", "2024/3", "2024年3月", "March 2024"], "2024-03-01"),
    **dict.fromkeys(
        [
            *("2024-03-05 14:30", "2024-03-05T14:30:00Z", "20240305T143000Z"),
            *("20240305143000", "Tue, 05 Mar 2024 14:30:00 GMT", "Tue Mar  5 14:30:00 2024", "2024-03-05 14:30:00 UTC"),
            *("Tue Mar 05 14:30:00 +0000 2024", "March 5, 2024 at 2:30\u202fPM"),
            *("2024年3月5日 下午2:30", "2024年3月5日14时30分", "2024/3/5 2:30:00 p.m."),
            *("1709649000", "1709649000123", "1709649000.5"),
        ],
        "2024-03-05 14:30:00",
    ),
    "2024-03-05T14:30:00.123456+08:00": "2024-03-05 14:30:00+08:00",
    "05/Mar/2024:14:30:00 -0700": "2024-03-05 14:30:00-07:00",
    "Tue Mar 5 14:30:00 PST 2024": "2024-03-05 14:30:00-08:00",
    "Tue Mar 05 2024 14:30:00 GMT+0100 (Central Europe)": "2024-03-05 14:30:00+01:00",
    "31/12/1999 12:05 AM": "1999-12-31 00:05:00",
    "13.1.2024": "2024-01-13",
    "1 Sept 70 3pm": "1970-09-01 15:00:00",
    "2024-02-29": "2024-02-29",
}
TIMES = {
    "14:30": "14:30:00",
    "2:30:15 PM": "14:30:15",
    "12 am": "00:00:00",
    "中午1点": "13:00:00",
    "上午9:05": "09:05:00",
}
NO_DATES = [
    *("2023-02-29", "2024-13-01", "0000-01-01", "2024", "2024.03", "1.2.10", "192.168.1.1", "May", "May 5", "3-4"),
    *("25:61", "2024-03-05 24:00", "555-12-3456", "March madness 2024", "12345678", "Tuesday", "2024-03-05 and more"),
]

PERSONAL = {"categorical_columns": "email", "text_columns": "note", "backend": "torch", "epochs": 2, "dev_fraction": 0}


def personal_rows():
    """Addresses that recur, a rare phrase, one rare job among common ones, and salaries that are each one person's."""
    return [
        {
            "email": f"person{at % 37}@example.org",
            "plan": ["basic", "gold"][at % 2],
            "job": "lighthouse keeper" if at == 7 else ["clerk", "nurse", None][at % 3],
            "note": "Zebulon Quackenbush called" if at in (3, 4) else f"wants a {['refund', 'parcel'][at % 2]}, {at}",
            "salary": round(31_234.56 * 1.02**at, 2),
            "label": "ab"[at % 2],
        }
        for at in range(91)
    ]


def with_telling_gaps(count):
    """Only whether `visits` is missing gives the label. Its median, 2, is also a common value."""
    random = np.random.default_rng(0)
    gaps = random.random(count) < 0.3
    return [
        {
            "visits": None if gap else int(random.integers(5)),
            "noise": random.normal(),
            "label": "gap" if gap else "full",
        }
        for gap in gaps
    ]


def example_of(reader, value, like, options=None):
    """One input that is given in Python."""
    return next(tabular.examples([value], like, options)) if reader is tabular else reader.example(value, like, options)
