from tests.helpers.commands import Dev, payments

SHOP = ("activities", "workflows", "worker")


def test_the_wheel_carries_the_shop_under_surecall(installed, pytestconfig):
    root = pytestconfig.rootpath
    shop = {f"shop/{file.relative_to(root)}" for folder in SHOP for file in (root / folder).rglob("*.py")}
    assert {it.name for it in installed.site.iterdir() if it.suffix != ".dist-info"} == {"bin", "surecall"}
    assert shop | {"py.typed"} <= installed.files()


def test_an_installed_wheel_runs_the_shop_outside_the_checkout(installed, tmp_path):
    for package in SHOP:
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise SystemExit('not the shop')")
    libraries = {"PYTHONPATH": f"{tmp_path}:{installed.env['PYTHONPATH']}"}
    with Dev(cwd=tmp_path, program=installed.program, env=libraries) as dev:
        output = dev.finish("Refund ORD_123", "y")

    [payment] = payments(dev.state)
    assert f"I have refunded $40.00 for ORD_123. Your receipt is {payment.id}." in output
