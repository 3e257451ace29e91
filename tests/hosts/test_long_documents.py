"""Real MCP hosts, configured with Casekey's snippet, read long documents. Assertions are on the model's input."""

import os
import sys
from functools import partial

import pytest

from desktop.core.claude.snippets import format_snippet
from desktop.sample_home import create_sample_home
from tests.support.real_hosts import run_codex, run_gemini
from tests.support.scripted_model import join_page_texts, read_all_pages

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the hosts are started through POSIX links")
requires_all_hosts = pytest.mark.skipif(
    not os.environ.get("ALL_HOSTS"), reason="set ALL_HOSTS=1 to install Gemini CLI too"
)

# Invented data. Lines are numbered so that a dropped or repeated line is detected.
DOCUMENTS = {
    "plain": "\n".join(f"{line} The witness walked the roof and saw standing water." for line in range(5_000)),
    "not ASCII": "\n".join(f"{line} 証人は屋根を歩いた。Muñoz § 1983 Свидетель 𠮷😀" for line in range(2_500)),
    "grows when escaped": "\n".join(f'{line}\n"Q"\n\n"\\"\t"A"\n<&>"' for line in range(5_000)),
}


@pytest.fixture
def home(tmp_path_factory):
    environment = create_sample_home(tmp_path_factory.mktemp("h") / 'O\'Ñ "𠮷"\u00a0\\n $HOME ${PATH}')
    yield environment
    environment.activity.close()


@pytest.mark.parametrize(
    ("host", "run_host"),
    [
        pytest.param("codex", run_codex, id="codex, unknown model"),
        pytest.param("codex", partial(run_codex, model_name="gpt-5.5"), id="codex, known model"),
        pytest.param("gemini", run_gemini, id="gemini", marks=requires_all_hosts),
    ],
)
def test_model_receives_every_character_exactly_once(host, run_host, home, connect, practice, data, tmp_path):
    document_ids = {name: data.add_document(matter_id=1, name=name, text=text).id for name, text in DOCUMENTS.items()}
    pages_by_name = {}

    def run_model_script():
        for name, document_id in document_ids.items():
            pages_by_name[name] = yield from read_all_pages(document_id)

    model = run_host(tmp_path, format_snippet(connect(), home.state_directory, host), run_model_script())
    for name, text in DOCUMENTS.items():
        assert len(pages_by_name[name]) > 2
        assert join_page_texts(pages_by_name[name]).split("\n") == text.split("\n"), name
    assert practice.kosmos.token("paralegal") not in "".join(model.requests)
