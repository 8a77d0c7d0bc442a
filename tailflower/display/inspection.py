"""What `inspect` shows."""

from collections.abc import Iterator

from tailflower.display.terminal import plain_console, show_table
from tailflower_core.data.federation import FederatedData
from tailflower_core.data.imbalance import frequency_groups
from tailflower_core.data.schema import Schema
from tailflower_core.text import listing, printable

_BAR = 24


def show_data(data: FederatedData, *, partitioned: bool) -> None:
    console, schema = plain_console(), data.schema
    console.print(f"{len(data.train):,} training rows and {len(data.test):,} test rows.")
    for line in (_inputs(schema), *data.notes):
        console.print(printable(line))
    if schema.columns:
        show_table(["Column", "Read as"], list(_columns(schema)), left=2)

    counts, tested = data.class_counts(), data.test.class_counts(len(schema.classes)).tolist()
    sizes = counts if schema.task == "classification" else data.train.targets.sum(0).tolist()
    group_of = {c: group for group, members in frequency_groups(sizes).items() for c in members}
    largest, smallest = max(sizes), min(size for size in sizes if size)
    rows = [
        [schema.classes[c], group_of[c], "#" * round(_BAR * sizes[c] / largest), f"{sizes[c]:,.0f}"]
        for c in group_of
    ]
    if schema.task == "classification":
        rows = [[*row, f"{tested[c]:,}"] for row, c in zip(rows, group_of, strict=True)]
        show_table(["Class", "Group", "", "Training", "Test"], rows, left=3)
    else:
        show_table(["Label", "Group", "", "Total degree"], rows, left=3)
    console.print(f"Imbalance factor: {largest / smallest:,.1f} (largest over smallest).")
    if partitioned or not data.dealt:
        rows = [_site(data, name) for name in data.shards]
        show_table(["Site", "Its largest classes", "Rows", "Classes"], rows, left=2)


def _inputs(schema: Schema) -> str:
    if schema.holds_images:
        channels, height, width = schema.input_shape
        return f"Images of {width} x {height} pixels, {'grey' if channels == 1 else 'in colour'}."
    if not schema.columns:
        return f"Arrays of {schema.input_shape[0]:,} features."
    return (
        f"The label is in {listing(list(schema.label_columns))}. "
        f"{len(schema.columns):,} columns make {schema.input_shape[0]:,} inputs."
    )


def _columns(schema: Schema) -> Iterator[list[str]]:
    for column in schema.columns:
        kind = f"number: centre {column.centre:.4g}, scale {column.scale:.4g}"
        if column.categories:
            kind = f"categories: {listing(list(column.categories), most=5)}"
        yield [column.name, kind + ("; some missing" if column.flag_missing else "")]
    for name in schema.identifiers:
        yield [name, "identifier, not a feature"]


def _site(data: FederatedData, name: str) -> list[str]:
    counts = data.class_counts(name)
    held = sorted((c for c, count in enumerate(counts) if count), key=lambda c: -counts[c])
    largest = listing([f"{data.schema.classes[c]} ({counts[c]:,})" for c in held], most=3)
    return [name, largest, f"{sum(counts):,}", f"{len(held)}"]
