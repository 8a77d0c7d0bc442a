"""Keeping other people's text as text."""


def spreadsheet_text(text: str) -> str:
    """Quote a CSV cell that a spreadsheet would run as a formula. Numbers stay as they are."""
    if not text.lstrip().startswith(("=", "+", "-", "@")) and not text.startswith(("\t", "\r")):
        return text
    try:
        float(text)
    except ValueError:
        return f"'{text}"
    return text


def printable(text: str) -> str:
    """Text without control characters, which could rewrite a terminal or forge a log line."""
    return "".join(character if character.isprintable() else " " for character in text)


def listing(names: list[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
