import pytest

from desktop.sample.kosmos import remote, search


@pytest.fixture(params=["A-token", "C2-token", "C3-token", "D-token", "C2-signed", "C3-signed", "D-signed"])
def every_route(request):
    return _create_caller(request)


@pytest.fixture(params=["D-token", "D-signed"])
def both_routes(request):
    return _create_caller(request)


def _create_caller(request):
    get = request.getfixturevalue
    generation, route = request.param.split("-")
    get("practice").kosmos.generation = generation
    if route == "token":
        get("connect")(user="partner", writes="allow")
    else:
        get("sign_in")()
    call = get("open_dispatcher")()
    call.is_signed_in = route == "signed"
    call("find_matter", query="Alder")  # so that no test counts the handshake among its requests
    return call


@pytest.fixture
def queries_sent(monkeypatch):
    """Every query that the search within a matter has run."""
    sent, run = [], search.fulltext.search
    monkeypatch.setattr(search.fulltext, "search", lambda query, texts: sent.append(query) or run(query, texts))
    return sent


@pytest.fixture
def search_by_meaning(monkeypatch):
    """Make every search also return `documents`, as Kosmos's semantic search does with an embedding key."""
    keyword_search, plain_row = search._merged, remote._hit_row

    def format_hit_row(hit, several):
        first, newline, remainder = plain_row(hit, several).partition("\n")
        if hit.get("semantic"):
            first = first.replace(" (matched: ", " (semantic, matched: ") if several else f"{first} (semantic)"
        return first + newline + remainder

    def enable_semantic_search(documents):
        def merge_results(results, limit):
            hits = {hit["handle"]: hit for hit in keyword_search(results, 2 * limit)}
            scores = {handle: 1 / (60 + rank) for rank, handle in enumerate(hits)}
            for rank, document in enumerate(documents[:limit]):
                hit = search._hit(
                    "document", document.id, document.name, document.category, document.date, summary=document.summary
                )
                hits.setdefault(
                    hit["handle"], hit | {"snippet": document.text, "matched": [*results], "semantic": True}
                )
                scores[hit["handle"]] = scores.get(hit["handle"], 0) + 1 / (60 + rank)
            return sorted(hits.values(), key=lambda hit: -scores[hit["handle"]])[:limit]

        monkeypatch.setattr(search, "_merged", merge_results)
        monkeypatch.setattr(remote, "_hit_row", format_hit_row)

    return enable_semantic_search
