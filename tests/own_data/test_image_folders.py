import numpy as np
import pytest
import torch
from PIL import Image

from tailflower_core.data import pixels
from tailflower_core.data.own_data import open_data, read_with_schema, stream_inputs
from tailflower_core.data.schema import MismatchError, Schema
from tailflower_core.errors import InputError

COLOURS = np.random.default_rng(0).integers(0, 256, (8, 6, 3), np.uint8)
COLOURS[0, 0] = 255
PICTURE = Image.fromarray(COLOURS)
SCHEMA = Schema(classes=("cat", "dog", "fox"), input_shape=(3, 8, 6))


@pytest.fixture
def put(tmp_path):
    def put(name, image=PICTURE, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / name, **options)
        return tmp_path

    return put


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # To be shown a quarter turn clockwise.
    return Image.fromarray(np.rot90(COLOURS)), {"exif": exif}


def with_palette():
    image = Image.fromarray(np.arange(48, dtype=np.uint8).reshape(8, 6))
    image.putpalette(COLOURS.tobytes())
    return image, {}


def see_through():
    values = np.dstack([COLOURS, np.full((8, 6), 255, np.uint8)])
    values[0, 0] = 0
    return Image.fromarray(values), {}


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("plain.BMP", PICTURE, {}),
        ("palette.png", *with_palette()),
        ("cmyk.tiff", PICTURE.convert("CMYK"), {}),
        ("alpha.png", *see_through()),
        ("turned.png", *turned()),
        ("turned.tiff", *turned()),
    ],
)
def test_every_mode_and_rotation_gives_the_same_pixels(name, image, options, put):
    samples, _ = read_with_schema(put(f"Dog/{name}", image, **options), SCHEMA)
    assert np.array_equal(samples.inputs[0], COLOURS.transpose(2, 0, 1))
    assert samples.targets.tolist() == [1]


def test_sixteen_bits_are_scaled_not_clipped_and_grey_stays_grey(put, read):
    grey = COLOURS[..., 0]
    put("a/deep.png", Image.fromarray(grey.astype(np.uint16) * 257))
    _, schema, samples = read(put("b/as colour.png", Image.fromarray(grey).convert("RGB")))
    assert schema.input_shape == (1, 8, 6)
    assert np.array_equal(samples.inputs[:, 0], [grey, grey])
    assert schema.pixel_mean == pytest.approx([grey.mean() / 255], abs=1e-4)
    assert schema.pixel_std == pytest.approx([grey.std() / 255], abs=1e-4)


def test_mixed_sizes_get_the_default_or_the_size_asked_for(put, read):
    put("a/photo.jpg", Image.new("RGB", (900, 700), (200, 30, 90)))
    folder = put("b/small.png")
    data, _, samples = read(folder)
    assert samples.inputs.shape == (2, 3, 64, 64)
    assert samples.inputs[0, :, 30, 30].tolist() == pytest.approx([200, 30, 90], abs=2)
    assert "64 x 64" in data.notes[0]
    assert read(folder, image_size=(10, 20))[2].inputs.shape == (2, 3, 10, 20)


def test_pixel_statistics_come_from_the_training_rows(put):
    put("a/1.png", Image.new("L", (4, 4), 51))
    data = open_data(put("a/2.png"), task="classification")
    assert data.draft_schema(torch.tensor([0])).pixel_mean == (0.2,)


def test_stray_files_are_skipped_and_those_that_may_matter_are_named(put, save, read):
    for name in ("class 10/a.png", "class 2/more/b.png", "cover.png", ".thumbnails/c.png"):
        folder = put(name)
    for name in (".DS_Store", "class 2/._b.png", "class 2/Thumbs.db", "index.csv", "void/x.heic"):
        save("stray", name)
    data, schema, samples = read(folder)
    assert schema.classes == ("class 2", "class 10")
    assert list(samples.names) == ["class 2/more/b.png", "class 10/a.png"]
    assert all(name in " ".join(data.notes) for name in ("cover.png", "index.csv", "x.heic"))


def test_a_truncated_image_is_named_not_dropped(put, read):
    folder = put("cat/cut.png")
    (folder / "cat/cut.png").write_bytes((folder / "cat/cut.png").read_bytes()[:80])
    with pytest.raises(InputError, match=r"cut\.png cannot be read as an image"):
        read(folder)


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a.png"], "have no classes"), (["train/a/1.png", "test/a/1.png"], "train and test sets")],
)
def test_a_folder_without_classes_is_refused(names, message, put, read):
    with pytest.raises(InputError, match=message):
        read([put(name) for name in names][-1])


def test_an_unknown_class_is_counted_for_the_server_not_named(put):
    with pytest.raises(MismatchError, match="wolf") as caught:
        read_with_schema(put("wolf/a.png"), SCHEMA)
    assert "wolf" not in caught.value.summary


def test_a_folder_larger_than_the_memory_allowance_lives_on_disk(put, read, monkeypatch):
    folder = [put(f"cat/{n}.png", PICTURE.rotate(n * 5)) for n in range(70)][-1]
    in_memory = read(folder)[2].inputs
    monkeypatch.setattr(pixels, "IN_MEMORY_BYTES", 1000)
    assert isinstance(pixels._allocate(tuple(in_memory.shape)), np.memmap)
    assert torch.equal(read(folder)[2].inputs, in_memory)


def test_prediction_takes_a_nested_folder_or_one_image(put):
    folder = [put(name) for name in ("img10.png", "img2.png", "new/a.png")][-1]
    [chunk] = stream_inputs(folder, SCHEMA)
    assert chunk.identifiers == {"file": ["img2.png", "img10.png", "new/a.png"]}
    [single] = stream_inputs(folder / "img2.png", SCHEMA)
    assert np.array_equal(single.inputs[0], COLOURS.transpose(2, 0, 1))
