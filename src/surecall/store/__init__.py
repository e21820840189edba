"""SQL: the transcript, calls, confirmations, ledger and journal."""
