"""The list of everything that a site has sent."""

from pathlib import Path

from tailflower_core.errors import InputError
from tailflower_core.files import read_lines
from tailflower_core.text import printable

_LEDGER = "sent.jsonl"
_MOST_SHOWN = 32


def show_sent(folder: Path) -> None:
    ledgers = [*folder.glob(_LEDGER), *folder.glob(f"*/{_LEDGER}")]
    if len(ledgers) != 1:
        raise InputError(
            f"{folder} holds {'several lists' if ledgers else 'no list'} of sent messages. "
            "Give one site's kit or state folder, or RUN/clients/NAME of a simulation."
        )
    messages = size = 0
    for record in read_lines(ledgers[0]):
        messages, size = messages + 1, size + record["bytes"]
        round_ = "" if record["round"] is None else f", round {record['round']}"
        print(f"{record['time']}  {record['type']}{round_}: {record['bytes']:,} bytes")
        for name, array in record.get("arrays", {}).items():
            print(f"    {name}: {array['dtype']} {array['shape']}, {array['bytes']:,} bytes")
        for name, value in (record.get("values", {}) | record.get("error", {})).items():
            if isinstance(value, list) and len(value) > _MOST_SHOWN:
                print(printable(f"    {name}: {len(value):,} numbers, which {_LEDGER} lists"))
            else:
                print(printable(f"    {name} = {value}"))
    print(f"{messages:,} messages, {size:,} bytes in all.")
