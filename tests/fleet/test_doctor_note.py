from desktop.facade.doctor import run_doctor_checks


def test_doctor_reports_the_sender_error(laptop):
    home = laptop().home

    def get_report_messages():
        return [check.message for check in run_doctor_checks(home, offline=True) if check.name == "Reports for IT"]

    home.state_directory.mkdir(exist_ok=True)
    assert get_report_messages() == []
    (home.state_directory / "sender.problem").write_text("The folder cannot be reached.", encoding="utf-8")
    assert get_report_messages() == ["They are kept until they can be sent. The folder cannot be reached."]
