"""A table as people save it gives the clean table's inputs, and so its predictions."""

import csv
import unicodedata

import pyarrow as pa
import pyarrow.parquet
import pytest
import torch
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tailflower_core.data import delimited
from tailflower_core.data.own_data import read_with_schema, stream_inputs
from tailflower_core.errors import InputError


def each_cell(rows, kind, change):
    return [rows[0]] + [[change(c) if isinstance(c, kind) else c for c in row] for row in rows[1:]]


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def workbook(path, sheets, top=0, left=0):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows, top):
                sheet.write_row(line, left, row)
    return path


def parquet(path, rows):
    table = pa.table({name: list(cells) for name, *cells in zip(*rows, strict=True)})
    table = table.set_column(3, "region", table["region"].dictionary_encode())
    pyarrow.parquet.write_table(table, path, row_group_size=16)
    return path


def xlsx(save, sheets, **corner):
    return workbook(save("", "table.xlsx"), sheets, **corner)


def decimal_commas(rows):
    return each_cell(rows, float, lambda number: str(number).replace(".", ","))


TITLE = [["Skin clinic, 2024"], ["Exported by", "the registry"], []]
FORMS = {
    "bom": lambda rows, save: save(rows, encoding="utf-8-sig"),
    "utf-16": lambda rows, save: save(rows, "t.txt", "utf-16", delimiter="\t"),
    "utf-16 without a bom": lambda rows, save: save(rows, encoding="utf-16-le"),
    "windows-1252": lambda rows, save: save(rows, encoding="cp1252", lineterminator="\r\n"),
    "old mac line ends": lambda rows, save: save(rows, lineterminator="\r"),
    "tsv": lambda rows, save: save(rows, "table.TSV", delimiter="\t"),
    "all quoted": lambda rows, save: save(rows, quoting=csv.QUOTE_ALL),
    "semicolons, decimal commas": lambda rows, save: save(decimal_commas(rows), delimiter=";"),
    "quoted decimal commas": lambda rows, save: save(decimal_commas(rows)),
    "thousands points": lambda rows, save: save(each_cell(rows, float, german), delimiter=";"),
    "thousands commas": lambda rows, save: save(each_cell(rows, float, "{:,}".format)),
    "typographic minus": lambda rows, save: save(
        each_cell(rows, float, lambda number: str(number).replace("-", "\u2212"))
    ),
    "title": lambda rows, save: save(TITLE + rows),
    "padded title": lambda rows, save: save([["Diagnosis", "", "", "", ""], *rows]),
    "sep line": lambda rows, save: save([["sep=", ""], *rows], delimiter=";"),
    "blank rows": lambda rows, save: save([[], *rows[:9], [], [""] * 5, *rows[9:], []]),
    "rows of spaces": lambda rows, save: save([*rows[:9], ["  "], *rows[9:], [" "] * 5]),
    "trailing separator": lambda rows, save: save([[*row, ""] for row in rows]),
    "stray spaces": lambda rows, save: save(
        [[f" {'' if c is None else c} " for c in r] for r in rows]
    ),
    "header case": lambda rows, save: save([[name.upper() for name in rows[0]], *rows[1:]]),
    "cell case": lambda rows, save: save(each_cell(rows[:6], str, str.upper) + rows[6:]),
    "decomposed accents": lambda rows, save: save(
        each_cell(rows, str, lambda text: unicodedata.normalize("NFD", text))
    ),
    "column order": lambda rows, save: save([row[::-1] for row in rows]),
    "missing as NA": lambda rows, save: save(each_cell(rows, type(None), lambda _: "NA")),
    "pandas index": lambda rows, save: save([[n - 1 if n else "", *r] for n, r in enumerate(rows)]),
    "parquet": lambda rows, save: parquet(save("", "table.parquet"), rows),
    "xlsx": lambda rows, save: xlsx(save, {"data": rows}),
    "xlsx with a title": lambda rows, save: xlsx(save, {"data": TITLE + rows}, top=2, left=1),
    "xlsx with numbers as text": lambda rows, save: xlsx(
        save, {"data": each_cell(rows[:20], float, german) + rows[20:]}
    ),
    "xlsx with a codebook": lambda rows, save: xlsx(
        save, {"about": [["column", "meaning"], ["diagnosis", "by biopsy"]], "data": rows}
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_file(form, patients, save, read):
    _, schema, clean = read(save(patients, "clean.csv"), label="diagnosis")
    path = FORMS[form](patients, save)

    _, drafted, trained_on = read(path, label="diagnosis")
    assert drafted.classes == ("bénin", "malignant", "nevus")
    for samples in (trained_on, read_with_schema(path, schema)[0]):
        assert torch.equal(samples.inputs, clean.inputs)
        assert torch.equal(samples.targets, clean.targets)
    assert torch.equal(torch.cat([c.inputs for c in stream_inputs(path, schema)]), clean.inputs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,label\n1,a\n\n2,b,c\n", "line 4: the header names 2 columns, but this line has 3"),
        ("x,y,label\n1,1,a\n2,2,b\n3", "line 4: the header names 3 columns, but this line has 1"),
        ('x,label\n1,a\n2,"b\n3,a\n4,b\n', "line 3: a quotation mark is not closed"),
        ('x,label\n1,a\n2,"b', "line 3: a quotation mark is not closed"),
        ('x,label\n1,"a\nb"\n2,b\n3,\n', "line 5: the row has no label"),
        ("x,label\n1,a\n2,b\n3,N/A\n", "line 4: label .N/A. stands for a missing value"),
        ("x,label\n1,a\n2,b\nabout 3,a\n", 'line 4: column "x" holds "about 3"'),
        ("x,label\n1,a\n2,b\ninf,a\n", 'line 4: column "x" holds "inf"'),
        ("x;label\n1,234;a\n2,500;b\n", "line 2: .*decimals or thousands"),
        ("x,X ,label\n1,2,a\n", "columns 1 and 2 are both called"),
        ("x,lable\n1,a\n", 'no column "label".*Is "lable" meant'),
        ("label,x\na,1\nb,2\nTotal,3\n", "line 4: .Total. in the last row is a summary"),
        ("x,label\n\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_an_ambiguous_table_gets_its_file_line_and_cause(text, message, save, read):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read(save(text), label="label")


def test_a_workbook_fault_names_the_row_that_the_spreadsheet_shows(patients, save, read):
    patients[5][1] = "old"
    with pytest.raises(InputError, match='row 9: column "age" holds "old"'):
        read(xlsx(save, {"data": patients}, top=3, left=2), label="diagnosis")


def test_two_sheets_of_data_are_not_chosen_between(patients, save, read):
    with pytest.raises(InputError, match='"leeds", "york" could each be the data'):
        read(xlsx(save, {"leeds": patients, "york": patients}), label="diagnosis")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npz", "mat", "docx"])
@pytest.mark.parametrize("content", ["", "not what its name says\n" * 20])
def test_a_damaged_file_gets_a_message(suffix, content, save, read):
    with pytest.raises(InputError, match="cannot be read"):
        read(save(content, f"data.{suffix}"))


def test_an_accent_far_down_the_file_still_tells_the_encoding(save, read):
    path = save("x,label\n" + "1.5,plain\n" * 20_000 + "2.5,bénin\n", encoding="cp1252")
    assert read(path)[1].classes == ("bénin", "plain")


def test_each_column_keeps_its_own_decimal_mark(save, read):
    path = save("a;b;c;label\n0,5;0.5;0,1;x\n1,234;1.234;2,5;y\n")
    assert read(path, scale=False)[2].inputs[1].tolist() == pytest.approx([1.234, 1.234, 2.5])


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    notes=st.lists(st.text('ab,;"\n é', max_size=6).map("n{}".format), min_size=1, max_size=12),
    block=st.integers(25, 200),
)
def test_rows_and_lines_survive_any_cut_into_blocks(notes, block, save, read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    path = save([["x", "label", "id"]] + [[n + 0.5, "a", note] for n, note in enumerate(notes)])
    _, schema, samples = read(path, scale=False)

    assert samples.inputs[:, 0].tolist() == [n + 0.5 for n in range(len(notes))]
    assert [cell for c in stream_inputs(path, schema) for cell in c.identifiers["id"]] == notes
    assert samples.names[-1].endswith(f"line {len(notes) + 1 + ''.join(notes[:-1]).count(chr(10))}")
