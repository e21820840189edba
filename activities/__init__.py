"""Everything in the shop that does I/O: its books, its payment gateway and the agent's tools."""
