"""The layouts of spaCy, Rasa and Argilla, to plain records."""
