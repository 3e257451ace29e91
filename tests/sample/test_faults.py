import httpx
import pytest

from desktop.sample.nginx import RateLimit

TASKS = "/case/api/tasks/"


def add_task(user):
    return user.post(TASKS, json={"description": "Call back"})


def saved(kosmos):
    return sum(task.description == "Call back" for task in kosmos.data.tasks.values())


@pytest.mark.parametrize("work_done", [True, False])
@pytest.mark.parametrize(("how", "status"), [("crash", 500), ("502", 502), ("504", 504), ("drop", None)])
def test_one_reply_is_lost(kosmos, paralegal, how, status, work_done):
    kosmos.lose_reply(f"POST {TASKS}", how, work_done)
    assert paralegal.get(TASKS).status_code == 405
    if status:
        reply = add_task(paralegal)
        assert (reply.status_code, reply.headers["content-type"][:9]) == (status, "text/html")
    else:
        with pytest.raises(httpx.TransportError):
            add_task(paralegal)
    assert (saved(kosmos), kosmos.replies_to_lose) == (int(work_done), [])
    assert add_task(paralegal).status_code == 201


def test_an_unknown_loss_is_refused(kosmos):
    with pytest.raises(ValueError, match="crash, 502, 504, drop"):
        kosmos.lose_reply("add_task", "503")


def test_the_rate_limit_answers_before_kosmos_sees_the_request(kosmos, paralegal):
    now = 0
    kosmos.rate_limit = RateLimit(clock=lambda: now)
    replies = [add_task(paralegal) for _ in range(23)]
    assert [reply.status_code for reply in replies] == [201] * 21 + [503] * 2
    assert (saved(kosmos), len(kosmos.requests), kosmos.rate_limit.refused) == (21, 21, 2)
    assert "<hr><center>nginx</center>" in replies[-1].text
    assert {reply.headers["server"] for reply in replies} == {"nginx"}
    now = 0.5
    assert [add_task(paralegal).status_code for _ in range(6)] == [201] * 5 + [503]
