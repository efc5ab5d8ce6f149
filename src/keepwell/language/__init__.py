"""What knows English: dates in text, and the words that rules rest on."""
