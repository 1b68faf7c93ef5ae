"""Sequential Monte Carlo: the Kushner–Stratonovich and Zakai filters, and their smoothers."""
