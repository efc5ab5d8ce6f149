"""What is true now: versions of a fact, plans, the briefing and the review."""
