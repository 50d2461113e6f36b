"""The functions that users call, and the batches and clusters behind them."""
