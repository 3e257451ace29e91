import sys

import pytest

from desktop.core.system.files import ensure_private_directory

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows' permissions")


def test_private_directory_dacl_names_current_user(tmp_path):
    import win32api
    import win32security as security

    directory = ensure_private_directory(tmp_path / "Müller/state")
    token = security.OpenProcessToken(win32api.GetCurrentProcess(), security.TOKEN_QUERY)
    user = security.ConvertSidToStringSid(security.GetTokenInformation(token, security.TokenUser)[0])
    dacl = security.GetFileSecurity(str(directory), security.DACL_SECURITY_INFORMATION).GetSecurityDescriptorDacl()
    granted_sids = {security.ConvertSidToStringSid(dacl.GetAce(index)[2]) for index in range(dacl.GetAceCount())}
    system, administrators = "S-1-5-18", "S-1-5-32-544"
    assert granted_sids - {system, administrators} == {user}


def test_existing_file_at_directory_path_is_named_in_error(tmp_path):
    (file := tmp_path / "state").touch()
    with pytest.raises(FileExistsError) as raised:
        ensure_private_directory(file)
    assert raised.value.filename == str(file)
