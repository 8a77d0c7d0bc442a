import subprocess
import sys
from pathlib import Path

SOAK = Path(__file__).parents[2] / "benchmarks" / "soak.py"


def test_a_run_killed_again_and_again_ends_bit_for_bit_the_same():
    shown = subprocess.check_output([sys.executable, SOAK, "--kills", "4"], text=True)
    assert shown.startswith("4 kills")
    assert "bit for bit" in shown
