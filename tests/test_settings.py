from surecall import Settings


def test_windows_line_ends_change_no_setting(monkeypatch):
    values = {"TASK_QUEUE": "q", "STREAM": "true", "LOG_FORMAT": "json", "METRICS_PORT": "", "JWKS_URL": ""}
    read = []
    for ending in ("", "\r"):
        for name, value in values.items():
            monkeypatch.setenv(f"SURECALL_{name}", value + ending)
        read.append(Settings())
    assert read == [Settings(task_queue="q", stream=True, log_format="json")] * 2
