"""Programs that really hang, and dumps captured from them."""
