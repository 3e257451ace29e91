import pytest

from tests.support.lost_responses import WriteDriver


@pytest.fixture(params=[False, True], ids=["token", "signed in"])
def is_signed_in(request):
    return request.param


@pytest.fixture
def writer(is_signed_in, connect, sign_in, open_dispatcher, practice):
    """Return a factory that creates a Writer for a tool, on its own server, with writes allowed."""
    if is_signed_in:
        sign_in()
    else:
        connect(user="partner", writes="allow")
    return lambda tool="add_time_entry": WriteDriver(open_dispatcher(), practice.kosmos, is_signed_in, tool)
