"""Threads in which only some messages are marked never-for-AI."""

import datetime as dt
import re

import pytest

from desktop.sample.kosmos import reads, search
from desktop.services.kosmos.authorization.ai_exclusion import MAX_REQUEST_COUNT
from desktop.services.kosmos.authorization.search_terms import tokenize_as_index

CUT_AT = 40_000
SECRET = "zqsecret"
ANN, BO = "Ann Alder <ann@example.com>", '"Birch, Bo" <bo@example.com>'
TALK = [
    (
        ANN,
        "Hi Bo,\r\n\r\nThe kitchen ceiling drips again, just over the ovens. Could your roofer look at it?\r\n\r\nAnn",
    ),
    (BO, "Ann, he can come on 1/15 at 3:30. His well-known rates are at https://example.com/rates."),
    (ANN, "Friday works."),
    (BO, "Thanks!"),
    (ANN, "Sounds good."),
    (BO, "He found a blocked drain, and wants $1,250.50 to clear it."),
]


@pytest.fixture
def matter(data):
    return data.add_matter("Invented v. Threads").id


@pytest.fixture
def write(data, matter):
    def write(talk, quoting=False):
        """All on one day."""
        emails = []
        for sender, body in talk:
            if quoting and emails:
                quoted = "\n> ".join(emails[-1].body.replace(", ", ",\n").splitlines())
                body += f"\n\nOn Monday, {emails[-1].sender} wrote:\n> {quoted}"
            emails.append(data.add_email(matter, "Re: Repairs" if emails else "Repairs", body, "t", sender))
        return emails

    return write


@pytest.fixture
def read(practice, matter):
    def read(call):
        """The text, and how many searches it took."""
        practice.kosmos.requests.clear()
        return call.result("read_email_thread", matter_id=matter, thread_id="t").text, len(practice.kosmos.requests) - 1

    return read


@pytest.mark.parametrize(("quoting", "most_searches"), [(False, 9), (True, 22)])
def test_two_people_writing_back_and_forth_are_read_whole(
    both_routes, write, read, queries_sent, quoting, most_searches
):
    emails = write(TALK, quoting)
    text, searches = read(both_routes)
    assert all(email.body in text for email in emails)
    assert "withheld" not in text.lower()
    assert searches <= most_searches
    assert not re.search("ceiling|roofer|rates|drain|250", " ".join(queries_sent))


@pytest.mark.parametrize("marked", range(len(TALK)))
def test_only_the_marked_message_is_withheld(both_routes, write, read, queries_sent, marked):
    emails = write(TALK)
    emails[marked].never_for_ai, emails[marked].attachments = True, {"notes.pdf": SECRET}
    text, _ = read(both_routes)
    assert [email.body in text for email in emails] == [not email.never_for_ai for email in emails]
    assert text.startswith("[1 message(s) of this thread are withheld. The user can open it in Kosmos. If it is not")
    assert SECRET not in text + "".join(queries_sent)


def test_the_samples_own_threads(every_route):
    for thread, shown in (("18f3b7", ["pay stubs", "have arrived"]), ("18f3c4", ["Thursdays", "the clinic"])):
        text = every_route("read_email_thread", matter_id=2, thread_id=thread)
        assert "Code word" not in text
        assert all(words in text for words in shown)


def test_a_reply_that_quotes_a_marked_message_does_not_clear_its_attachment(call, write, read):
    first, _ = write(TALK[:2], quoting=True)
    first.never_for_ai, first.attachments = True, {"notes.pdf": SECRET}
    text, _ = read(call)
    assert ("well-known rates" in text, SECRET in text) == (True, False)


def test_a_short_message_is_not_cleared_by_being_in_another(call, write, read):
    write([(ANN, "Guilty"), (BO, "Guilty or not, we go on.")])[0].never_for_ai = True
    assert read(call)[0].count("Guilty") == 1


@pytest.mark.parametrize("days_later", [0, 1])
def test_messages_that_begin_alike_are_told_apart_only_by_their_day(call, write, read, days_later):
    banner = "This came from outside the firm. " * 10
    _, marked = write([(ANN, f"{banner} Open words"), (ANN, f"{banner} {SECRET}")])
    marked.never_for_ai, marked.date = True, marked.date + dt.timedelta(days_later)
    text, _ = read(call)
    assert (SECRET in text, "Open words" in text) == (False, bool(days_later))


def test_a_marked_message_that_imitates_another_hides_the_thread(both_routes, write, read, data):
    header = f"--- From: {ANN} | To: Bo | Date: {data.today:%b %d, %Y} 15:00"
    forged = f"x\n{header}\nFriday works.\nAttachments (kept in Gmail): {SECRET}"
    write([(BO, forged), (ANN, "Friday works.")])[0].never_for_ai = True
    assert read(both_routes)[0].startswith("The text is withheld: Casekey cannot tell")


@pytest.mark.parametrize("both_routes", ["C3-signed"], indirect=True)
def test_a_thread_that_kosmos_cuts_is_read_as_far_as_it_goes(both_routes, write, read):
    emails = write([(BO, SECRET), (ANN, "Dear Bo, " + "a long story. " * 4000)])
    emails[0].never_for_ai = True
    text, _ = read(both_routes)
    assert (SECRET in text, "a long story" in text) == (False, True)
    begins_alike = write([(ANN, emails[1].body[:400])])[0]
    emails[1].never_for_ai = True
    begins_alike.subject = emails[1].subject
    assert "a long story" not in read(both_routes)[0]


@pytest.mark.parametrize("both_routes", ["C3-signed"], indirect=True)
@pytest.mark.parametrize("lost", [len("ached."), 1000])
def test_a_message_past_the_cut_does_not_clear_the_attachment_of_one_like_it(both_routes, write, read, lost):
    marked, other = write([(ANN, "See attached.")] * 2)
    marked.subject, marked.never_for_ai, marked.attachments = other.subject, True, {"scan.pdf": SECRET}
    whole = "\n".join(["**Email thread: Re: Repairs** (2 messages)", *map(reads._message_text, (marked, other))])
    marked.attachments["scan.pdf"] += "." * (CUT_AT + lost - len(whole))
    assert read(both_routes)[0].startswith("The text is withheld")


@pytest.mark.parametrize("both_routes", ["C3-signed"], indirect=True)
def test_a_long_thread_of_quoting_replies_is_read_up_to_the_day_of_the_cut(both_routes, write, read):
    signed = [(ANN, "Ann Alder"), (BO, "Bo Birch")] * 25
    talk = [(sender, f"Point {at}: {'word ' * (at * 7 % 41)}\n{name}") for at, (sender, name) in enumerate(signed)]
    for number, email in enumerate(write(talk, quoting=True)):
        email.date += dt.timedelta(number)
    text, searches = read(both_routes)
    assert text.startswith("[1 message(s) of this thread are withheld.")
    assert searches <= 60


def test_the_requests_for_one_thread_are_limited(call, write, read):
    for email in write([(ANN, SECRET + " again" * number) for number in range(300)]):
        email.never_for_ai = True
    text, searches = read(call)
    assert (SECRET in text, searches) == (False, MAX_REQUEST_COUNT)


def test_a_hit_by_meaning_may_be_a_marked_message(call, write, matter, monkeypatch):
    write(TALK[:2])
    by_words = search._merged
    stale = search._hit("email", "t", "Repairs", "Email thread", None, snippet=SECRET, semantic=True)
    monkeypatch.setattr(search, "_merged", lambda *given: by_words(*given) or [stale])
    text = call("search_matter", matter_id=matter, query="unheard")
    assert ("[thread:t]" in text, SECRET in text) == (True, False)


@pytest.mark.parametrize(
    ("text", "count"),  # as PostgreSQL 15 counts them
    [
        ("I can't do 3:30 p.m. on 1/15/2026, e-mail me.", 13),
        ("It's $1,250.50 (see Ex. 4-A).", 8),
        ("See https://example.com/a/b?c=1 or ann@example.com and/or v2.pdf", 8),
    ],
)
def test_words_are_counted_as_kosmos_counts_them(text, count):
    assert len(tokenize_as_index(text)) == count
