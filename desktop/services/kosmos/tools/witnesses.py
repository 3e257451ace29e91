"""Adding a witness to a matter."""

from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import build_input_error, enum_aliases, text_parameter, tool
from desktop.services.interface.tool import PreparedWrite
from desktop.services.kosmos.models import Witness
from desktop.services.kosmos.parsers.rows import ParsedRows, collapse_whitespace, fold_text
from desktop.services.kosmos.parsers.sections import WITNESSES
from desktop.services.kosmos.source import KosmosGateway, WriteRequest
from desktop.services.kosmos.tools.arguments import Importance, MatterId
from desktop.services.kosmos.tools.verification import WriteVerifier
from desktop.services.kosmos.tools.writing import prepare_addition

_DUPLICATE_NAME_REASON = "this matter already has a witness of that name, whose details stay as they were."


@tool("Add a witness", idempotent=True)
async def add_witness(
    call: ToolContext[KosmosGateway],
    matter_id: MatterId,
    name: Annotated[str, text_parameter("The witness's full name.", 2, 255)],
    affiliation: Annotated[str, text_parameter("Employer, party or role.", most=255)] | None = None,
    alignment: Annotated[Literal["friendly", "neutral", "hostile"], enum_aliases()] = "neutral",
    knowledge: Annotated[str, text_parameter("What they know.", most=100_000)] | None = None,
    phone: Annotated[str, Meta(max_length=50)] | None = None,
    email: Annotated[str, Meta(max_length=254, pattern="@")] | None = None,
    address: Annotated[str, text_parameter("A postal address.", most=10_000)] | None = None,
    importance: Importance = 4,
) -> PreparedWrite:
    """Add a witness to a matter. If the matter already has a witness of that name, nothing is saved or updated,
    and the result says so."""
    name, affiliation = collapse_whitespace(name), collapse_whitespace(affiliation)  # each is one line in Kosmos

    def is_copy(witness: Witness) -> bool:
        return witness.has_description(name)

    def refuse_duplicate_name(witnesses: ParsedRows[Witness]) -> None:
        """An unverified duplicate is left to Kosmos, which never adds a second witness with the same name."""
        if any(witness.is_verified and is_copy(witness) for witness in witnesses.rows):
            raise build_input_error(_DUPLICATE_NAME_REASON)
        if witnesses.is_truncated:
            raise build_input_error("its list of witnesses is cut short, so a namesake cannot be ruled out.")

    values = {
        "matter_id": matter_id,
        "name": name,
        "affiliation": affiliation,
        "alignment": alignment,
        "knowledge": knowledge,
        "phone": phone,
        "email": email,
        "address": address,
        "importance": importance,
    }
    read_rows = partial(call.client.read_rows, matter_id, WITNESSES)
    return await prepare_addition(
        call,
        WriteRequest("add_witness", f"/case/api/matter/{matter_id}/witnesses/", values),
        handle="witness",
        verifier=WriteVerifier("witnesses", read_rows, name, is_copy, fold_text(name)),
        check_baseline=refuse_duplicate_name,
        duplicate_name_reason=_DUPLICATE_NAME_REASON,
    )
