"""Marked e-mail with two synced mailboxes, with replies that quote it, and after it was filed as a document."""

import datetime as dt
import random
import textwrap

import pytest

from desktop.services.kosmos.authorization import message_exclusion
from desktop.services.kosmos.authorization.quoted_text import parse_attribution_dates, truncate_at_quotation

pytestmark = pytest.mark.generation("D")

SECRET = "zqsecret"
ANN, BO = "Ann Alder <ann@example.com>", "Bo Birch <bo@example.com>"
MARKED_BODY = f"Bo,\n\nMy diagnosis is {SECRET}, and the doctor says that {SECRET} will last a year.\n\n{SECRET}"
REPLY = "I will tell the insurer nothing."
SENT_ON = dt.date(2026, 3, 2)
GMAIL_ATTRIBUTION = f"On Mon, Mar 2, 2026 at 9:00 AM {ANN} wrote:"
QUOTING_STYLES = {
    "prefixed": lambda body: f"{REPLY}\n\n{GMAIL_ATTRIBUTION}\n{textwrap.indent(textwrap.fill(body, 30), '> ')}",
    "unprefixed": lambda body: f"{REPLY}\n\n{GMAIL_ATTRIBUTION}\n\n{body}",
    "header block": lambda body: f"{REPLY}\n\nFrom: {ANN}\nSent: March 2, 2026 9:00 AM\nSubject: Health\n\n{body}",
    "reply below": lambda body: f"{textwrap.indent(body, '> ')}\n\n{REPLY}",
    "excerpt": lambda body: f"> is {SECRET}\n{REPLY}",
    "pasted": lambda body: f"{REPLY}\n\n{' '.join(body.split())}",
}
ATTRIBUTION_LIKE_BODIES = [
    f"On Friday at 3:30 {SECRET} began again.",
    f"Bo,\n\nOn Friday at 3:30 {SECRET} began again.\n\nAnn",
    f"Of {SECRET} the doctor wrote:\nRest for a year.",
    f"Please see below.\n\nFrom: The clinic\nSubject: Your {SECRET} test\n\nPlease call us today.",
]


@pytest.fixture
def matter(data):
    return data.add_matter("Invented v. Mailboxes").id


@pytest.fixture
def add_email(data, matter):
    def add_email(subject, body, thread_id, sender=ANN, days_later=0, **fields):
        email = data.add_email(matter, subject, body, thread_id, sender, **fields)
        email.date, email.time = SENT_ON + dt.timedelta(days_later), dt.time(14, email.id % 60)
        return email

    return add_email


@pytest.fixture
def read_thread(both_routes, matter):
    return lambda key: both_routes.result("read_email_thread", matter_id=matter, thread_id=key).text


@pytest.fixture
def search(both_routes, matter):
    return lambda query: both_routes("search_matter", matter_id=matter, query=query, kinds=["email"])


@pytest.fixture
def list_threads(both_routes, matter):
    return lambda: both_routes("read_matter", matter_id=matter, section="emails")


@pytest.mark.parametrize("days_later", [0, 1])
def test_a_hidden_copy_of_a_reply_does_not_clear_a_marked_message(
    data, add_email, read_thread, list_threads, days_later
):
    add_email("Health", MARKED_BODY, "a", never_for_ai=True, attachments={"scan.pdf": SECRET})
    data.copy_email(add_email("Re: Health", f"Ann Alder, {REPLY}", "b", BO, days_later), thread_id="a")
    assert SECRET not in read_thread("a") + list_threads()
    assert REPLY in read_thread("b")


@pytest.mark.parametrize("opening", ["See attached.", "This came from outside the firm. " * 12])
def test_a_hidden_copy_that_opens_alike_does_not_clear_a_marked_message(data, add_email, read_thread, opening):
    add_email("Health", opening, "a", never_for_ai=True, attachments={"scan.pdf": SECRET})
    data.copy_email(add_email("Health", opening, "b", attachments={"bill.pdf": "Open words"}), thread_id="a")
    assert SECRET not in read_thread("a")


@pytest.mark.parametrize("first_body", ["Long words. " * 4000, "Hi\n--- From: x | To: y"], ids=["long", "unparsed"])
def test_a_hidden_copy_from_an_unread_part_of_a_thread_does_not_clear_a_marked_message(
    data, add_email, read_thread, first_body
):
    banner = "This came from outside the firm. " * 12
    add_email("Health", first_body, "b", BO, -1)
    add_email("Re: Health", f"{banner} {SECRET}", "a", never_for_ai=True)
    data.copy_email(add_email("Re: Health", f"{banner} Open words", "b"), thread_id="a")
    assert SECRET not in read_thread("a")


@pytest.mark.parametrize("marked_index", [None, 0, 1])
def test_messages_of_one_day_that_share_a_banner_and_a_signature_are_told_apart(add_email, read_thread, marked_index):
    banner, signature = "Ann Alder: this came from outside the firm. " * 9, "Privileged mail of the firm. " * 12
    first = f"{banner}\n\nThey met about firstword today.\n\n{signature}"
    second = f"{banner}\n\nWe spoke about secondword on Monday.\n\n{signature}\n\n{textwrap.indent(first, '> ')}"
    for index, body in enumerate([first, second]):
        add_email("Health", body, "a", never_for_ai=index == marked_index)
    text = read_thread("a")
    assert ("firstword" in text, "secondword" in text) == (marked_index != 0, marked_index != 1)


def test_a_reply_is_found_by_its_first_names_when_later_positions_are_miscounted(add_email, read_thread, monkeypatch):
    tokenize = message_exclusion.tokenize_as_index
    monkeypatch.setattr(
        message_exclusion, "tokenize_as_index", lambda text, *args: tokenize(text.replace("drift", "x " * 9), *args)
    )
    # These two outrank the reply in any query that they match.
    for days_later in (0, 2):
        add_email("Re: Health", "Ipsum ipsum " + "Ann Alder health, " * 20, "a", days_later=days_later)
    add_email("Re: Health", "Lorem Ann Alder drift Ann Alder", "a", days_later=1)
    assert "Lorem" in read_thread("a")


@pytest.mark.parametrize("has_own_message", [False, True])
def test_a_search_gives_no_hit_for_the_copy_of_a_marked_message(data, add_email, search, has_own_message):
    data.copy_email(add_email("Health", MARKED_BODY, "a", never_for_ai=True), thread_id="b")
    if has_own_message:
        add_email("Re: Health", "The doctor has sent a bill.", "b", BO, 1)
    assert search("diagnosis") == search("absent")
    text = search("doctor")
    assert (SECRET in text, "sent a bill" in text) == (False, has_own_message)


def test_a_message_in_two_mailboxes_is_one_hit_that_can_be_read(data, add_email, search):
    data.copy_email(add_email("Rent", "The roof leaks.", "a"), thread_id="b")
    text = search("roof")
    assert ("[thread:a]" in text, "The roof leaks." in text, "[thread:b]" in text) == (True, True, False)


@pytest.mark.parametrize("reply_thread", ["a", "b"])
@pytest.mark.parametrize("style", QUOTING_STYLES)
def test_a_marked_message_is_masked_where_a_reply_quotes_it(
    add_email, read_thread, search, list_threads, queries_sent, style, reply_thread
):
    marked = add_email("Health", MARKED_BODY, "a", never_for_ai=True)
    add_email("Re: Health", QUOTING_STYLES[style](MARKED_BODY), reply_thread, BO, 1)
    thread, hits = read_thread(reply_thread), search("insurer")
    assert (REPLY in thread, "insurer" in hits) == (True, True)
    assert SECRET not in thread + hits + list_threads() + "".join(queries_sent)
    assert search(SECRET) == search("absent")
    marked.never_for_ai = False
    assert (SECRET in read_thread(reply_thread), "Withheld" in read_thread(reply_thread)) == (True, False)


@pytest.mark.parametrize("style", ["prefixed", "unprefixed", "header block"])
def test_a_forward_under_another_subject_is_traced_by_its_attribution(add_email, read_thread, list_threads, style):
    add_email("Health", MARKED_BODY, "a", never_for_ai=True)
    add_email("For the file", QUOTING_STYLES[style](MARKED_BODY), "c", BO, 40)
    assert REPLY in read_thread("c")
    assert SECRET not in read_thread("c") + list_threads()


@pytest.mark.parametrize("subject", ["Re: Health", "For the file"])
@pytest.mark.parametrize("style", ["prefixed", "unprefixed", "header block"])
@pytest.mark.parametrize("body", ATTRIBUTION_LIKE_BODIES)
def test_marked_text_that_resembles_an_attribution_is_masked(add_email, read_thread, search, body, style, subject):
    add_email("Health", body, "a", never_for_ai=True)
    add_email(subject, QUOTING_STYLES[style](body), "c", BO, 1)
    text = read_thread("c")
    assert (REPLY in text, SECRET in text + search("insurer")) == (True, False)


@pytest.mark.parametrize("style", [style for style in QUOTING_STYLES if style != "pasted"])
def test_a_reply_dated_before_the_marked_message_that_it_quotes_is_masked(add_email, read_thread, style):
    add_email("Health", MARKED_BODY, "a", days_later=1, never_for_ai=True)
    add_email("Re: Health", QUOTING_STYLES[style](MARKED_BODY), "a", BO)
    text = read_thread("a")
    assert (SECRET in text, REPLY in text) == (False, True)


def test_marked_text_on_the_line_of_its_attribution_is_masked(add_email, read_thread):
    add_email("Health", f"It is {SECRET}.", "a", never_for_ai=True)
    add_email("Re: Health", f"{REPLY}\n\n{GMAIL_ATTRIBUTION} It is {SECRET}.", "a", BO, 1)
    assert (REPLY in read_thread("a"), SECRET in read_thread("a")) == (True, False)


@pytest.mark.parametrize("author", ["ann@example.com", "Annie (client)"])
def test_a_forward_that_gives_the_author_another_name_is_traced_by_its_date(add_email, read_thread, author):
    add_email("Health", MARKED_BODY, "a", never_for_ai=True)
    add_email("For the file", QUOTING_STYLES["header block"](MARKED_BODY).replace(ANN, author), "c", BO, 40)
    assert (REPLY in read_thread("c"), SECRET in read_thread("c")) == (True, False)


def test_a_marked_attachment_is_masked_where_it_is_attached_again(add_email, read_thread):
    add_email("Health", "See the scan.", "a", never_for_ai=True, attachments={"scan.pdf": MARKED_BODY})
    add_email("Fwd: Health", REPLY, "c", BO, 1, attachments={"copy.pdf": MARKED_BODY})
    assert (REPLY in read_thread("c"), SECRET in read_thread("c")) == (True, False)


def test_a_quotation_from_outside_the_matter_is_masked_only_if_the_listing_is_truncated(
    both_routes, add_email, read_thread
):
    add_email("Fwd: Health", QUOTING_STYLES["unprefixed"]("The clinic opens on Thursdays at nine."), "c", BO, 1)
    assert "Thursdays" in read_thread("c")
    for number in range(45):
        add_email(f"Bill {number} {'x' * 900}", "Owed", f"f{number}", BO, 30)
    text = read_thread("c")
    assert (REPLY in text, "Thursdays" in text) == (True, not both_routes.is_signed_in)


@pytest.mark.parametrize("state", ["readable", "released", "marked", "blocked", "tool off", "deleted"])
def test_a_filed_message_follows_its_document(data, add_email, read_thread, set_rules, state):
    document = data.promote_email(add_email("Health", MARKED_BODY, "a"))
    add_email("Re: Health", QUOTING_STYLES["prefixed"](MARKED_BODY), "a", BO, 1)
    document.never_for_ai = state in ("marked", "released")
    set_rules(
        released=[f"doc:{document.id}"] * (state == "released"),
        blocked_documents=[document.id] * (state == "blocked"),
        tools_off=["read_document"] * (state == "tool off"),
    )
    if state == "deleted":
        del data.documents[document.id]
    text, is_readable = read_thread("a"), state in ("readable", "released")
    assert (f"[doc:{document.id}]" in text, SECRET in text, "withheld" in text) == (
        (is_readable, is_readable, not is_readable)
    )


def test_a_thread_of_one_filed_message_names_its_document_and_keeps_its_attachment(data, add_email, read_thread):
    document = data.promote_email(add_email("Rent", "The roof leaks.", "a", attachments={"scan.pdf": SECRET}))
    text = read_thread("a")
    assert (f"Filed as [doc:{document.id}]" in text, SECRET in text) == (True, False)


def test_the_document_of_a_reply_does_not_stand_for_the_message_that_it_quotes(data, add_email, read_thread):
    add_email("Health", MARKED_BODY, "a", never_for_ai=True)
    data.promote_email(add_email("Re: Health", QUOTING_STYLES["header block"](MARKED_BODY), "a"))
    add_email("Re: Health", QUOTING_STYLES["prefixed"](MARKED_BODY), "a", BO, 1)
    text = read_thread("a")
    assert (text.count("Filed as"), SECRET in text) == (1, False)


@pytest.mark.parametrize("seed", range(4))
def test_no_marked_word_comes_out_of_a_random_conversation(
    data, add_email, read_thread, search, list_threads, queries_sent, seed
):
    rng, body, unmarked_words = random.Random(seed), "", []
    for index, word_count in enumerate(rng.sample(range(1, 70), 8)):
        is_marked = rng.random() < 0.3
        words = [f"{SECRET if is_marked else 'open'}{index}x{position}" for position in range(word_count)]
        quotation = textwrap.indent(textwrap.fill(body, 50), "> ") if rng.random() < 0.7 else ""
        body = f"{' '.join(words)}\n\n{GMAIL_ATTRIBUTION}\n{quotation}"
        first, second = rng.sample("ab", 2)
        email = add_email("Re: Health", body, first, rng.choice([ANN, BO]), index // 2, never_for_ai=is_marked)
        data.copy_email(email, thread_id=second)
        unmarked_words += [] if is_marked else words
    text = read_thread("a") + read_thread("b")
    assert SECRET not in text + search("health") + search("wrote") + list_threads() + "".join(queries_sent)
    assert [word for word in unmarked_words if word not in text] == []


@pytest.mark.parametrize("quotation", ["> x", "On 2 Mar 2026, Ann wrote: x", "From: Ann x", "-----Original Message x"])
def test_a_preview_ends_before_quoted_text(quotation):
    assert truncate_at_quotation(f"Thanks. {quotation}") == "Thanks."


@pytest.mark.parametrize("text", ["Mon, Mar 2, 2026 at", "2 March 2026", "3/2/26", "02.03.2026", "2026-03-02"])
def test_the_date_of_an_attribution_is_parsed(text):
    assert SENT_ON in parse_attribution_dates(f"On {text} 9:00, Ann wrote:")
