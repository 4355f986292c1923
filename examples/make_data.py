"""Writes the tutorials' made-up files into the folder tutorial-data."""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
PROBLEMS = {
    "billing": ["I was charged twice", "the invoice is wrong", "my card was declined", "the price went up"],
    "refund": [
        "I want my money back",
        "please refund the order",
        "I sent the item back",
        "cancel and repay me",
    ],
    "login": ["I cannot sign in", "my password fails", "the account is locked", "no reset link came"],
    "delivery": ["the parcel is late", "tracking shows nothing", "it went to the wrong address"],
    "damage": ["it arrived broken", "the screen is cracked", "a part is missing", "the box was crushed"],
}
OPENINGS = ["Hello,", "Hi team,", "Good morning.", "Urgent:", "Sorry to bother you, but", "Once again", ""]
ENDINGS = ["Please help.", "Thanks.", "What now?", "Call me.", "It has been a week.", "Kind regards.", ""]


def tickets(count: int, news: str = "") -> pd.DataFrame:
    """Support tickets. As in life, one tag in twenty was forgotten."""
    rows = []
    for _ in range(count):
        tags = rng.choice(list(PROBLEMS), rng.choice([1, 2, 3], p=[0.4, 0.4, 0.2]), replace=False)
        story = " and ".join(rng.choice(PROBLEMS[tag]) for tag in tags)
        text = f"{rng.choice(OPENINGS)} {story}{news}. {rng.choice(ENDINGS)}"
        rows.append((text.strip(), ", ".join(sorted(tag for tag in tags if rng.random() > 0.05))))
    return pd.DataFrame(rows, columns=["text", "tags"])


def orders(count: int) -> pd.DataFrame:
    """A shop's orders, with dates, prices and weights as its export would write them."""
    placed = pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(365, size=count), "D")
    price, weight = rng.lognormal(4, 1, count), rng.gamma(2, 2, count)
    country, product = rng.choice(["DE", "FR", "US"], count), rng.choice(["lamp", "shoes", "vase"], count)
    logits = {
        "late": 5 * (placed.day_of_week >= 5) + 3 * (country == "US") - 4,
        "returned": 4 * (product == "shoes") + 2 * np.log(price) - 11,
        "damaged": 5 * (product == "vase") + 0.6 * weight - 7,
    }
    marks = [np.where(rng.logistic(size=count) < logit, tag, "") for tag, logit in logits.items()]
    return pd.DataFrame(
        {
            "order_id": [f"A{number}" for number in rng.choice(10**6, count, replace=False)],
            "customer": [f"c{number}" for number in rng.integers(count // 4, size=count)],
            "placed": placed.date,
            "price": [f"${value:,.2f}" for value in price],
            "weight": [f"{value:.1f} kg" * (rng.random() > 0.05) for value in weight],
            "country": country,
            "product": product,
            "tags": [", ".join(filter(None, own)) for own in zip(*marks, strict=True)],
        }
    )


def catalogue(count: int, n_subjects: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A library's records in an invented language, and its subjects' names. Most subjects are rare."""
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    words = np.array(["".join(parts) for parts in rng.choice(syllables, (20_000, 3))])
    own, shares = rng.choice(words, (n_subjects, 5)), 1 / np.arange(20, n_subjects + 20)
    rows = []
    for subjects in rng.choice(n_subjects, (count, 3), p=shares / shares.sum()):
        text = [*rng.choice(own[subjects].ravel(), 6), *words[rng.zipf(1.3, 14) % len(words)]]
        rows.append((" ".join(text), "|".join(f"s{subject}" for subject in sorted(set(subjects)))))
    names = [(f"s{subject}", " ".join(own[subject, :2])) for subject in range(n_subjects)]
    return pd.DataFrame(rows, columns=["text", "tags"]), pd.DataFrame(names, columns=["subject", "name"])


(folder := Path("tutorial-data")).mkdir(exist_ok=True)
records, subjects = catalogue(14_000, 4_000)
files = {
    "tickets": tickets(1500),
    "tickets-test": tickets(500),
    "tickets-later": tickets(500, " since yesterday's app update"),
    "orders": orders(3000),
    "orders-test": orders(1000),
    "records": records[:12_000],
    "records-test": records[12_000:],
    "subjects": subjects,
}
for name, table in files.items():
    table.to_csv(folder / f"{name}.csv", index=False)
print(f"Wrote {len(files)} files to {folder}.")
