"""The blocks that no test in this folder runs."""

# Each is a page and a phrase that only that block holds.
NOT_RUN = {
    ("README.md", "make dev"): "runs this suite; tests/cli runs `surecall dev`",
    ("quickstart.md", "pip install"): "needs a package index; its test installs the wheel without one",
    ("deploy.md", "docker compose up"): "needs Docker; tests/deploy runs the services natively",
    ("deploy.md", "tmprl.cloud"): "lines for .env, which need Temporal Cloud",
    ("evals.md", "--record"): "needs a Gemini key",
    ("evals.md", "import-bfcl"): "needs third-party data; tests/evals/test_bfcl.py imports a sample",
    ("reliability.md", "SURECALL_CORPUS"): "runs a test of this suite",
    ("operations.md", "ledger acknowledge"): "needs an incident; tests/cli/test_ledger.py runs it",
    ("reliability.md", "make proof"): "takes minutes; tests/proof runs a part of each check",
    (
        "reliability.md",
        "make race",
    ): "takes minutes, and kills processes; tests/chaos runs the short fault run",
    ("performance.md", "benchmarks.policies"): "a benchmark, which takes minutes",
    ("reliability.md", "make chaos"): "takes minutes; tests/chaos runs the short form",
}

# The test file that runs a page's blocks of one language, and how many blocks it runs.
RUN_ELSEWHERE = {
    ("backend.md", "python"): ("tests/client/blocking/test_blocking.py", 1),
    ("mcp.md", "python"): ("tests/mcp/test_declaring.py", 1),
    ("steering.md", "python"): ("tests/activities/model/test_recipes.py", 4),
    ("plain-temporal.md", "sh"): ("tests/cli/dev/test_plain_temporal.py", 6),
    ("testing.md", "python"): ("tests/testing/test_plugin.py", 7),
    ("tools.md", "python"): ("tests/tools/test_declarations.py", 2),
}
