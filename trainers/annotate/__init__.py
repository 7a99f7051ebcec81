"""Gets labels from a chat model behind an OpenAI-compatible API."""
