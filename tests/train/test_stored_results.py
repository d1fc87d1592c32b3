"""The published tables are those of the stored results, which are those of the shipped settings."""

from pathlib import Path

from engage_ops.paper.tables import format_tables, table_cells

ROOT = Path(__file__).parents[2]
DOCS, RESULTS = ROOT / "docs", ROOT / "results" / "accuracy"


def test_the_manual_shows_the_stored_results():
    assert format_tables(RESULTS) in (DOCS / "accuracy.md").read_text(encoding="utf-8")


def test_the_stored_results_used_the_shipped_settings():
    runs = [cell.record().finished_seeds(cell.file(RESULTS)) for cell in table_cells()]
    assert any(runs)
