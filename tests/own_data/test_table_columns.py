"""What becomes a feature, how it is encoded, and how sites that differ share one encoding."""

import pickle

import numpy as np
import pytest
import torch
import yaml
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tailflower_core.data import delimited, opened
from tailflower_core.data.own_data import open_data, read_with_schema, stream_inputs
from tailflower_core.data.schema import MismatchError, Schema
from tailflower_core.errors import InputError


def with_column(rows, name, cell):
    return [[*rows[0], name]] + [[*row, cell(n)] for n, row in enumerate(rows[1:])]


def features(schema):
    return [column.name for column in schema.columns]


def test_encoding_matches_scikit_learn_fitted_on_the_training_rows(patients, save):
    patients[40][3] = "only in the test rows"
    data = open_data(save(patients), task="classification", label="diagnosis")
    samples = data.encode(data.draft_schema(torch.arange(30)))

    numbers = np.array([row[1:3] for row in patients[1:]], float)
    regions = [[row[3].lower()] for row in patients[1:]]
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(regions[:30])
    standard = np.nan_to_num(StandardScaler().fit(numbers[:30]).transform(numbers))
    expected = np.column_stack([standard, np.isnan(numbers[:, 1]), one_hot.transform(regions)])
    np.testing.assert_allclose(samples.inputs, expected, atol=2e-3)
    assert [data.classes[n] for n in samples.targets] == [row[4] for row in patients[1:]]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("VisitID", lambda n: n % 7),
        ("count", lambda n: n * 7 % 40 + 100),
        ("ref", lambda n: f"K-{n * 37}"),
        ("barcode", lambda n: 4_000_000_000 + n * 7919 % 1000),
        ("Hospital", lambda n: ["leeds", "york"][n % 2]),
        ("seen", lambda n: f"2024-01-0{n % 3 + 1}"),
        ("visit date", lambda n: 45_000 + n % 5),
        ("remarks", lambda n: ""),
    ],
)
def test_identifiers_sites_and_dates_are_left_out_and_named(name, cell, patients, save, read):
    data, schema, _ = read(save(with_column(patients, name, cell)), label="diagnosis")
    assert features(schema) == ["age", "dose", "region"]
    assert any("Not a feature" in note and name in note for note in data.notes)


@pytest.mark.parametrize("name", ["lipid", "Valid", "tumour site", "humidity"])
def test_a_name_that_only_resembles_an_identifier_is_a_feature(name, patients, save, read):
    path = save(with_column(patients, name, lambda n: n % 3))
    assert name in features(read(path, label="diagnosis")[1])


def test_keep_and_ignore_overrule_the_guesses(patients, save, read):
    path = save(with_column(patients, "site", lambda n: ["arm", "leg"][n % 2]))
    _, schema, _ = read(path, label="diagnosis", keep=["Site"], ignore=[" DOSE"])
    assert features(schema) == ["age", "region", "site"]
    with pytest.raises(InputError, match='no column "doze"'):
        read(path, label="diagnosis", ignore=["doze"])


def test_recurring_codes_are_categories_but_amounts_with_units_are_refused(patients, save, read):
    path = save(with_column(patients, "children", lambda n: [0, "1.0", 1, "3+"][n % 4]))
    assert read(path, label="diagnosis")[1].columns[1].categories == ("0", "1", "3+")
    with pytest.raises(InputError, match='line 2: column "weight" holds "50 kg"'):
        read(save(with_column(patients, "weight", lambda n: f"{50 + n} kg")), label="diagnosis")


def test_a_site_column_partitions_and_is_no_feature(patients, save, read):
    data, schema, _ = read(save(patients), label="diagnosis", site="Region")
    assert features(schema) == ["age", "dose"]
    assert [data.sites.names[n] for n in data.sites.of_row] == [row[3] for row in patients[1:]]


def test_a_folder_of_tables_is_one_site_a_file(patients, save, read):
    whole = read(save(patients), label="diagnosis")[2]
    save(with_column(patients[:21], "town", lambda n: "Leeds"), "sites/site 2.csv")
    york = with_column(patients[:1] + patients[21:], "town", lambda n: "York")
    save([row[::-1] for row in york], "sites/site 10.tsv", delimiter="\t")
    save("lock", "sites/~$site 2.xlsx")
    data, _, samples = read(save("", "sites/.DS_Store").parent, label="diagnosis")

    assert data.sites.names == ("site 2", "site 10")
    assert data.sites.of_row.tolist() == [0] * 20 + [1] * 20
    assert torch.equal(samples.inputs, whole.inputs)
    assert pickle.loads(pickle.dumps(samples.names))[20].endswith("site 10.tsv, line 2")


def test_a_feature_that_one_site_lacks_is_not_made_up(patients, save, read):
    save(patients, "sites/a.csv")
    folder = save([row[:1] + row[2:] for row in patients], "sites/b.csv").parent
    with pytest.raises(InputError, match=r'b\.csv has no column "age"'):
        read(folder, label="diagnosis")


SCHEMA = Schema.parse(
    yaml.safe_load("""
    classes: [benign, melanoma, 3]
    label: Diagnosis
    clip: 10
    columns:
      - {name: height, centre: 170, scale: 10}
      - {name: ward, categories: ["01", "02", day care], flag_missing: true}
    """)
)


def test_a_site_with_other_order_classes_and_categories_meets_the_schema(save):
    path = save("WARD,extra,diagnosis,height\n2,x,Melanoma,180\nattic,x,3.0,\n,x,melanoma ,9999\n")
    samples, notes = read_with_schema(path, SCHEMA)
    assert samples.inputs.tolist() == [[1, 0, 1, 0, 0], [0, 0, 0, 0, 0], [10, 0, 0, 0, 1]]
    assert samples.targets.tolist() == [1, 2, 1]
    assert all(word in " ".join(notes) for word in ("attic", "missing", "extra"))


@pytest.mark.parametrize(("unit", "noticed"), [(1, False), (0.01, True), (10, True)])
def test_a_site_in_other_units_is_told(unit, noticed, save):
    rows = [["height", "ward", "diagnosis"]] + [[h * unit, 1, "benign"] for h in range(150, 190)]
    assert any("units" in note for note in read_with_schema(save(rows), SCHEMA)[1]) == noticed


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        ("height,ward,diagnosis\n1,1,secret\n", "the data has 1 class that the schema lacks"),
        ("secret,ward,diagnosis\n1,1,benign\n", 'the table has no column "height"'),
        (
            "height,ward,diagnosis\nsecret,1,3\n",
            'column "height" holds something other than numbers',
        ),
    ],
)
def test_a_mismatch_quotes_data_to_the_site_but_not_to_the_server(text, summary, save):
    with pytest.raises(MismatchError, match=r"table\.csv.*secret") as caught:
        read_with_schema(save(text), SCHEMA)
    assert caught.value.summary == summary


def test_a_drafted_schema_survives_yaml(patients, save, read):
    patients[1][4], patients[2][4], patients[3][3] = "<script>", "=1+1", "no"
    schema = read(save(patients), label="diagnosis")[1]
    text = yaml.safe_dump(schema.model_dump(mode="json", exclude_defaults=True))
    assert Schema.parse(yaml.safe_load(text)) == schema
    assert {"<script>", "=1+1"} < set(schema.classes)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"classes": ["a", "A "], "input_shape": [2]}, "stands twice"),
        ({"label": "y", "columns": [{"name": "Y"}]}, "stands twice"),
        ({"columns": [{"name": "x"}]}, "label must name"),
        ({"input_shape": [3, 8]}, "input_shape"),
        ({"input_shape": [3], "scale": [1, 2]}, "scale needs one value, or 3"),
    ],
)
def test_a_schema_that_contradicts_itself_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        Schema.parse({"classes": ["a", "b"], **fields})


def test_prediction_streams_unlabelled_rows_with_their_identifiers(save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    path = save([["id", "height", "ward"]] + [[f"{n:04}", 170 + n, "attic"] for n in range(50)])
    notes = []
    chunks = list(stream_inputs(path, SCHEMA, notes))

    assert len(chunks) > 5
    assert [i for c in chunks for i in c.identifiers["id"]] == [f"{n:04}" for n in range(50)]
    assert torch.cat([c.inputs for c in chunks])[:, 0].tolist() == pytest.approx(np.arange(50) / 10)
    assert "in 50 rows" in notes[0]


def test_a_measurement_is_not_taken_for_classes(save, read):
    with pytest.raises(InputError, match="not classes"):
        read(save([["x", "label"]] + [[1, n / 7] for n in range(100)]))


def test_a_table_over_the_limit_is_refused(patients, save, read, monkeypatch):
    monkeypatch.setattr(opened, "MAX_VALUES", 100)
    with pytest.raises(InputError, match="over the limit of 100 values"):
        read(save(patients), label="diagnosis")


def test_a_test_table_beside_the_training_table_is_not_trained_on(patients, save, read):
    save(patients, "data/train.csv")
    with pytest.raises(InputError, match="a training and a test table"):
        read(save(patients, "data/Test.csv").parent, label="diagnosis")


def test_measurements_among_many_remarks_do_not_become_categories(save, read):
    rows = [["x", "label"]] + [["not measured" if n % 3 else n / 7, "a"] for n in range(90)]
    with pytest.raises(InputError, match='line 3: column "x" holds "not measured"'):
        read(save(rows))
