"""Reading English dates: the period that a question asks about, and the one that a memory looks ahead to."""
