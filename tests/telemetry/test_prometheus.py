import pytest

from tests.telemetry.prometheus import prometheus_program


@pytest.mark.parametrize(("ci", "ending"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_machine_without_prometheus_or_apt_skips_except_in_ci(ci, ending, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CI", ci)
    # Both are caught, or a wrong skip would skip this test too.
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="promtool on PATH") as raised:
        prometheus_program("promtool")
    assert raised.type is ending
