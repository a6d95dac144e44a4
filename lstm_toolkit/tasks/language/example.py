"""The example data of the language recipe."""

import pandas as pd

from lstm_toolkit.tasks.text.example import movie_reviews


def some_reviews() -> pd.DataFrame:
    """4,000 reviews of the Large Movie Review Dataset (Maas et al., 2011): five million characters."""
    texts = movie_reviews()["text"].sample(4000, random_state=0)
    return texts.str.replace("<br />", "\n").to_frame()
