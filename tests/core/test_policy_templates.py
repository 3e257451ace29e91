"""The policy templates and the table of keys are generated. To refresh them:

python -m tests.core.test_policy_templates
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from desktop.core.access.policy import build_policy_keys, resolve_policy, sources
from desktop.core.access.policy.keys import ServiceCatalog
from desktop.core.access.policy.templates import render_key_table, render_templates
from desktop.services.registry import build_service_catalog

ROOT = Path(__file__).parents[2]
PAGE = "docs/policy.md"


def generate_files():
    files = {f"resources/policy/{name}": text for name, text in render_templates(build_service_catalog()).items()}
    table, page = (
        render_key_table(build_policy_keys(build_service_catalog())),
        (ROOT / PAGE).read_text(encoding="utf-8"),
    )
    files[PAGE], count = re.subn(r"(?m)^\| Key \| Value .*(\n\|.*)*", lambda _: table, page)
    assert count == 1
    return files


def test_generated_files_are_up_to_date():
    files = generate_files()
    assert len(files) == 5
    for name, text in files.items():
        assert (ROOT / name).read_text(encoding="utf-8") == text, __doc__


@pytest.mark.parametrize("name", ["policy.json", "casekey.mobileconfig", "casekey.admx", "en-US/casekey.adml"])
def test_templates_name_only_services_from_the_catalog(name):
    text = render_templates(ServiceCatalog(("ledgerly",), lambda: {"read_ledger"}))[name]
    assert "ledgerly_address" in text
    assert not re.search("kosmos|obscura", text, re.IGNORECASE)


def test_another_services_template_is_a_valid_policy(tmp_path):
    fake_catalog = ServiceCatalog(("ledgerly",), lambda: {"read_ledger"})
    (file := tmp_path / "policy.json").write_text(render_templates(fake_catalog)["policy.json"], encoding="utf-8")
    policy = resolve_policy(sources.read_json_layers(file), fake_catalog)
    assert policy.addresses == {"ledgerly": "https://ledgerly.example.com"}
    assert policy.limits.tools_off == {"read_ledger"}


def test_startup_does_not_import_the_template_module():
    code = "import sys, desktop.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "desktop.core.access.policy" in loaded
    assert "desktop.core.access.policy.templates" not in loaded


if __name__ == "__main__":
    for name, text in generate_files().items():
        (ROOT / name).write_text(text, encoding="utf-8", newline="\n")
