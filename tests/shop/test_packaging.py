import subprocess
import sys
from zipfile import ZipFile


def test_a_wheel_built_from_the_sdist_carries_the_shop_under_surecall(tmp_path, pytestconfig):
    root = pytestconfig.rootpath
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, root], check=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert {name.split("/")[0] for name in names} == {"surecall"}
    shop = [
        file for folder in ("activities", "workflows", "worker") for file in (root / folder).rglob("*.py")
    ]
    assert {f"surecall/shop/{file.relative_to(root)}" for file in shop} | {"surecall/py.typed"} <= names
