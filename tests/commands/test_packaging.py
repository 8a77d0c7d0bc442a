import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = ["client", "ildl_local", "server", "strategies", "tailflower", "tailflower_core"]


def test_the_wheel_holds_every_source_file_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    sources = (path for package in PACKAGES for path in (ROOT / package).rglob("*"))
    files = [path for path in sources if path.is_file() and "__pycache__" not in path.parts]
    assert packed == {str(path.relative_to(ROOT)) for path in files}

    code = "import tailflower as t; print(t.__file__, t.simulate(quiet=True).rounds)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert shown.decode().split() == [str(tmp_path / "site/tailflower/__init__.py"), "40"]
