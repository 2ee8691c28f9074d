import csv
import shutil
from pathlib import Path

from examples.invoices import reader
from supervisor.batch import run_batch


async def test_a_folder_is_read_without_a_model_and_a_misfit_stops_no_other(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("sample_invoices"), tmp_path / "in")
    (folder / "letter.txt").write_text("Dear Ada, thank you for the flowers.")
    await run_batch(reader, "Read this invoice.", folder, tmp_path / "out.csv", store=None)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [
        (r["status"], r["output.number"], r["output.total"], r["model_calls"]) for r in rows
    ] == [
        ("done", "0042", "$259.20", "0"),
        ("failed", "", "", "0"),
        ("done", "R-118", "1.190,00 €", "0"),
    ]
