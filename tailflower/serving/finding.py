"""From what the user names to a model's file."""

from pathlib import Path
from urllib.parse import unquote

from client.site import GLOBAL_MODEL, PERSONAL_MODEL
from tailflower.simulation.sites import site_folder
from tailflower_core.errors import InputError, suggest
from tailflower_core.text import listing


def find_model(run: Path, site: str | None, *, personal: bool) -> Path:
    if run.suffix == ".safetensors" and run.is_file() and site is None and not personal:
        return run
    if not run.is_dir():
        raise InputError(
            f"{run} is not a run's folder, a site's, or a .safetensors file. Give one."
        )
    sites = [unquote(folder.name) for folder in sorted(run.glob("clients/*"))]
    if site is not None:
        if site not in sites:
            advice = suggest(site, sites) if sites else "At a deployed site, use --personal."
            raise InputError(f"--site: {run} has no site {site!r}. {advice}")
        folder = site_folder(run, site)
        # A site that trained alone has one model, which is its own.
        own = [folder / name for name in (PERSONAL_MODEL, GLOBAL_MODEL)]
        return next(filter(Path.is_file, own), None) or _no_personal_model(folder)
    if sites and (personal or not (run / GLOBAL_MODEL).exists()):
        raise InputError(f"{run}: whose model? Give --site with one of {listing(sites)}.")

    # A deployed site keeps a folder for each experiment in its state folder, which is in its kit.
    for depth in ("", "*/", "*/*/"):
        found = sorted(run.glob(depth + GLOBAL_MODEL))
        found = [path for path in found if not depth or path.with_name("site.json").exists()]
        if len(found) > 1:
            folders = listing([str(path.parent) for path in found])
            raise InputError(f"{run} holds the models of several runs. Give one of: {folders}.")
        if found and not personal:
            return found[0]
        if found:
            own_model = found[0].with_name(PERSONAL_MODEL)
            return own_model if own_model.exists() else _no_personal_model(own_model.parent)
    raise InputError(f"{run} holds no {GLOBAL_MODEL}. Give the folder of a run that has ended.")


def _no_personal_model(folder: Path) -> Path:
    raise InputError(
        f"{folder} holds no personal model: the strategy makes none, the site had no data, or the "
        "run has not finished. Use the global model."
    )
