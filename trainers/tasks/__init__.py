"""Examples to arrays, and outputs to answers and scores. The same code runs in training and in serving."""
