"""Whether a new credential belongs to the same person as the one that it would replace."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from desktop.core.errors import CasekeyError
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Capabilities, Connection, is_same_user
from desktop.facade.service_queries import recheck_connection
from desktop.services.registry import get_credential, get_service

type IdentityAnswer = Literal["same person", "other person"]


@dataclass(frozen=True)
class IdentityQuestion:
    """A question that the user must answer before the credential is stored."""

    is_mismatch: bool  # if False, the service does not identify one of the two users
    title: str
    message: str

    def is_answer_accepted(self, answer: IdentityAnswer | None) -> bool:
        return answer == "other person" or (answer == "same person" and not self.is_mismatch)


def find_identity_question(
    home: AppEnvironment, name: str, capabilities: Capabilities, signed_in: bool
) -> IdentityQuestion | None:
    """Compare a new credential with that of the connection `name`, whose user is probed first if it is unknown."""
    connection = home.settings.read().connections.get(name)
    if connection and not connection.abilities.user and compare_users(connection, capabilities, signed_in):
        with suppress(CasekeyError):  # the stored credential may no longer work
            connection = recheck_connection(home, name)
    return compare_users(connection, capabilities, signed_in) if connection else None


def compare_users(connection: Connection, capabilities: Capabilities, signed_in: bool) -> IdentityQuestion | None:
    """Return None if the users match, or if a token replaces a token and the service does not name both users.

    A person chooses the token that they paste, whereas a sign-in takes whichever account the browser has open.
    """
    old_user, new_user, service = connection.abilities.user, capabilities.user, connection.service
    old_noun, new_noun = get_credential(connection).noun, get_service(connection).credential(signed_in).noun
    if old_user and new_user:
        if is_same_user(old_user, new_user):
            return None
        message = (
            f"That {new_noun} is {new_user}'s, and the present {old_noun} is {old_user}'s. "
            f"Claude would see what {new_user} sees, and its changes would be saved under that name."
        )
        if signed_in:
            message += f"\n\nTo stay as {old_user}, sign out of {service} in your browser first, then try again."
        return IdentityQuestion(True, f"Use someone else's {new_noun}?", message)
    if not (signed_in or connection.signed_in):
        return None
    if new_user:
        message = f"That {new_noun} is {new_user}'s, but Casekey cannot tell whose the present {old_noun} is."
    elif old_user:
        message = f"The present {old_noun} is {old_user}'s, but {service} does not say whose the new {new_noun} is."
    else:
        message = f"{service} does not say whether the new {new_noun} is the same person's as the present {old_noun}."
    if signed_in and not new_user:
        message += f" To check, open {service} in your browser and see who is signed in."
    message += "\n\nIf it is someone else, Claude would see what they see, and save changes under their name."
    return IdentityQuestion(False, "Is this the same person?", message)
