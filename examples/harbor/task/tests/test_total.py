from pathlib import Path


def test_total() -> None:
    assert Path("/app/total.txt").read_text().strip() == "380"
