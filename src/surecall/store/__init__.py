"""SQL: the transcript, calls, confirmations, ledger and audit trail."""
