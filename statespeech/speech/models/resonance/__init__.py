"""The default speech model: networks measure the resonances, and an SDE over the tract explains them."""
