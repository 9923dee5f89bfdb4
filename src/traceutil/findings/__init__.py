"""Groups ledger rows into what one fix would move, with evidence from the result."""
