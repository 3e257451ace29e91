"""Policy templates and the key reference table, generated from the key declarations."""

from collections.abc import Mapping
from html import escape

from desktop.core.access.declaration import FIRST_VERSION, Key, ValueType
from desktop.core.access.policy import REGISTRY_KEY, build_policy_keys
from desktop.core.access.policy.files import encode_mobileconfig, encode_policy_json
from desktop.core.access.policy.keys import MAX_RETENTION_DAYS, ServiceCatalog
from desktop.core.access.rules import WRITE_LIMIT_LABELS, WRITE_MODES

_VALUE_TYPE_LABELS: dict[ValueType, str] = {
    "switch": "switch",
    "text": "text",
    "lines": "text",
    "address": "address",
    "addresses": "list of addresses",
    "write mode": "`off`, `ask` or `allow`",
    "tools": "list of tools",
    "sections": "list of sections",
    "ids": "list of ids",
    "matters": "list of ids",
    "path": "full path",
    "proxy": "`http://host:port`, `direct`, or the address of a proxy script (PAC)",
    "days": f"1 to {MAX_RETENTION_DAYS}",
    "patterns": "list of names",
    "people": 'names with their limits, as `{"sam": {"blocked_matters": [7]}}`',
    "version": "version",
}
_LIST_TYPES = ("addresses", "tools", "sections", "ids", "matters", "patterns")
_XML_DECLARATION = '<?xml version="1.0" encoding="utf-8"?>'
_SCHEMA_ATTRIBUTES = (
    'xmlns="http://schemas.microsoft.com/GroupPolicy/2006/07/PolicyDefinitions" revision="1.0" schemaVersion="1.0"'
)


def render_templates(vocabulary: ServiceCatalog) -> dict[str, str]:
    """Return the content of each template, keyed by its path relative to resources/policy."""
    keys = build_policy_keys(vocabulary)
    generated_examples = {
        "addresses": [key.example for key in keys.values() if key.form == "address"],
        "tools": [max(vocabulary.tool_names())],  # an arbitrary existing tool
    }
    example = {name: generated_examples.get(key.form, key.example) for name, key in keys.items()}
    return {
        "policy.json": encode_policy_json(example),
        "casekey.mobileconfig": encode_mobileconfig(example),
        "casekey.admx": _render_admx(keys),
        "en-US/casekey.adml": _render_adml(keys),
    }


def render_key_table(keys: Mapping[str, Key]) -> str:
    """Return a Markdown table of `keys`."""
    rows = [
        f"| `{name}` | {_VALUE_TYPE_LABELS[key.form]} | {key.if_absent} | {key.effect} | {key.since} |"
        for name, key in keys.items()
    ]
    return "\n".join(["| Key | Value | If absent | Effect | Since |", "|---|---|---|---|---|", *rows])


def _render_admx(keys: Mapping[str, Key]) -> str:
    policies = "".join(_render_policy_element(name, key) for name, key in keys.items())
    return f"""{_XML_DECLARATION}
<policyDefinitions {_SCHEMA_ATTRIBUTES}>
  <policyNamespaces>
    <target prefix="casekey" namespace="Casekey.Policies"/>
  </policyNamespaces>
  <resources minRequiredRevision="1.0"/>
  <supportedOn>
    <definitions>
      <definition name="AllVersions" displayName="$(string.AllVersions)"/>
    </definitions>
  </supportedOn>
  <categories>
    <category name="Casekey" displayName="$(string.Casekey)"/>
  </categories>
  <policies>{policies}
  </policies>
</policyDefinitions>
"""


def _render_policy_element(name: str, key: Key) -> str:
    if key.form == "switch":
        attribute = f'valueName="{name}"'
        value = '<enabledValue><decimal value="1"/></enabledValue><disabledValue><decimal value="0"/></disabledValue>'
    else:
        attribute, value = (
            f'presentation="$(presentation.{name})"',
            f"<elements>{_render_field(name, key)[0]}</elements>",
        )
    return f"""
    <policy name="{name}" class="Both" key="{REGISTRY_KEY}" {attribute}
            displayName="$(string.{name})" explainText="$(string.{name}_help)">
      <parentCategory ref="Casekey"/>
      <supportedOn ref="AllVersions"/>
      {value}
    </policy>"""


def _render_field(name: str, key: Key) -> tuple[str, str]:
    """Return the ADMX element and the ADML control for the registry value `name`."""
    value, control, title = f'id="{name}" valueName="{name}" required="true"', f'refId="{name}"', escape(key.title)
    if key.form == "write mode":
        items = "".join(
            f'<item displayName="$(string.writes_{mode})"><value><string>{mode}</string></value></item>'
            for mode in WRITE_MODES
        )
        return (
            f"<enum {value}>{items}</enum>",
            f'<dropdownList {control} noSort="true" defaultItem="1">{title}</dropdownList>',
        )
    if key.form == "days":
        return (
            f'<decimal {value} minValue="1" maxValue="{MAX_RETENTION_DAYS}"/>',
            f'<decimalTextBox {control} defaultValue="{key.example}">{title}</decimalTextBox>',
        )
    if key.form in (*_LIST_TYPES, "lines", "people"):
        return f'<multiText {value} maxLength="65535"/>', f"<multiTextBox {control}>{title}</multiTextBox>"
    return f"<text {value}/>", f"<textBox {control}><label>{title}</label></textBox>"


def _render_adml(keys: Mapping[str, Key]) -> str:
    texts = {"Casekey": "Casekey", "AllVersions": "All versions of Casekey"}
    texts |= {f"writes_{mode}": WRITE_LIMIT_LABELS[mode] for mode in WRITE_MODES}
    for name, key in keys.items():
        texts |= {name: key.title, f"{name}_help": _format_help_text(key)}
    strings = "".join(f'\n      <string id="{name}">{escape(text, False)}</string>' for name, text in texts.items())
    controls = "".join(
        f'\n      <presentation id="{name}">{_render_field(name, key)[1]}</presentation>'
        for name, key in keys.items()
        if key.form != "switch"
    )
    return f"""{_XML_DECLARATION}
<policyDefinitionResources {_SCHEMA_ATTRIBUTES}>
  <displayName>Casekey</displayName>
  <description>What Claude may do through Casekey.</description>
  <resources>
    <stringTable>{strings}
    </stringTable>
    <presentationTable>{controls}
    </presentationTable>
  </resources>
</policyDefinitionResources>
"""


def _format_help_text(key: Key) -> str:
    value = f"Value: {_VALUE_TYPE_LABELS[key.form]}{', one on each line' if key.form in _LIST_TYPES else ''}."
    if key.form == "switch":
        value = "Enabled is on, and Disabled is off."
    text = f"{key.effect}. {value} If not configured: {key.if_absent}.".replace("`", "")
    if key.since != FIRST_VERSION:
        text += f" Update every computer to Casekey {key.since} first: an older one denies everything."
    return text
