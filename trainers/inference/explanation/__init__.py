"""Why a model gave an answer. The model is only asked about altered inputs, so this works for any graph."""
