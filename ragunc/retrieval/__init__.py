"""Finds the passages for a question: by searching a corpus, or by handing out the question's own evidence."""
