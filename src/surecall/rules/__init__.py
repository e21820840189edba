"""Pure rules: the ledger, approval, the turn, budgets, scheduling and modes. Nothing here does I/O."""
