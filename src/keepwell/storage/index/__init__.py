"""The tables that are made from the log. All of the index's SQL is here."""
