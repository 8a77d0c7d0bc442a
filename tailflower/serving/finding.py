"""From what the user names to a model's file."""

from pathlib import Path
from urllib.parse import unquote

from client.site import GLOBAL_MODEL, PERSONAL_MODEL
from client.state import last_joined
from tailflower.simulation.sites import site_folder
from tailflower_core.deployment import DEFAULT_OUT
from tailflower_core.deployment.kits import CARD
from tailflower_core.errors import InputError, suggest
from tailflower_core.tensor_files import read_header
from tailflower_core.text import listing


def find_model(run: Path, site: str | None, *, personal: bool) -> Path:
    if run.suffix == ".safetensors" and run.is_file() and site is None and not personal:
        return run
    if not run.is_dir():
        raise InputError(
            f"{run} is not a run's folder, a site's, or a .safetensors file. Give one."
        )
    if (run / CARD).exists():
        run /= DEFAULT_OUT
    sites = [unquote(folder.name) for folder in sorted(run.glob("clients/*"))]
    if site is not None:
        if site not in sites:
            advice = suggest(site, sites) if sites else "At a deployed site, use --personal."
            raise InputError(f"--site: {run} has no site {site!r}. {advice}")
        return _personal_model(site_folder(run, site))
    if sites and (personal or not (run / GLOBAL_MODEL).exists()):
        raise InputError(f"{run}: whose model? Give --site with one of {listing(sites)}.")

    # Never an earlier run's model in place of one that the site has yet to receive.
    folder = last_joined(run) or run
    if personal:
        return _personal_model(folder)
    if not (folder / GLOBAL_MODEL).exists():
        raise InputError(
            f"{folder} holds no {GLOBAL_MODEL}. Give the folder of a run that has ended. A site "
            "that missed the end gets the model when it and the server are started again."
        )
    return folder / GLOBAL_MODEL


def _personal_model(folder: Path) -> Path:
    if (folder / PERSONAL_MODEL).exists():
        return folder / PERSONAL_MODEL
    # A site that trained alone has one model, which is its own.
    if (only := folder / GLOBAL_MODEL).exists() and read_header(only)["kind"] != "model":
        return only
    raise InputError(
        f"{folder} holds no personal model: the strategy makes none, the site had no data, or the "
        "run has not finished. Use the global model."
    )
