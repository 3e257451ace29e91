"""How nearly a title holds a query, as `word_similarity` in PostgreSQL's pg_trgm measures it."""

import re


def _trigrams(text: str) -> list[str]:
    padded = (f"  {word} " for word in re.findall(r"[^\W_]+", text.lower()))
    return [word[start : start + 3] for word in padded for start in range(len(word) - 2)]


def similarity(query: str, title: str) -> float:
    """From 0 to 1, for the stretch of the title that is most like the query."""
    wanted, trigrams = set(_trigrams(query)), _trigrams(title)
    shared = [number for number, trigram in enumerate(trigrams) if trigram in wanted]
    stretches = (set(trigrams[start : end + 1]) for start in shared for end in shared if start <= end)
    return max((len(stretch & wanted) / len(stretch | wanted) for stretch in stretches), default=0)
