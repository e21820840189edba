import subprocess
import sys
import sysconfig

from tests.cli.conftest import shared_bytecode  # noqa: F401
from tests.cli.running import Dev, payments


def test_an_installed_wheel_runs_the_shop_outside_the_checkout(tmp_path, pytestconfig):
    installed, project = tmp_path / "installed", tmp_path / "project"
    build = ["build", "--wheel", "--no-isolation", "--outdir", tmp_path, pytestconfig.rootpath]
    subprocess.run([sys.executable, "-m", *build], check=True)
    [wheel] = tmp_path.glob("*.whl")
    install = ["pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", installed, wheel]
    subprocess.run([sys.executable, "-m", *install], check=True)
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == {"bin", "surecall"}

    for package in ("workflows", "activities", "worker"):
        (project / package).mkdir(parents=True)
        (project / package / "__init__.py").write_text("raise SystemExit('not the shop')")
    # With -S, Python reads no .pth file, and so cannot find the checkout.
    program = (sys.executable, "-S", installed / "bin/surecall")
    libraries = {"PYTHONPATH": f"{project}:{installed}:{sysconfig.get_path('purelib')}"}
    with Dev(cwd=project, program=program, env=libraries) as dev:
        output = dev.finish("Refund ORD_123", "y")

    [payment] = payments(dev.state)
    assert f"I have refunded $40.00 for ORD_123. Your receipt is {payment.id}." in output
