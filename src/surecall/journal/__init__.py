"""What the journal holds and what is made of it. There is no I/O here: `store.journal` writes and reads."""
