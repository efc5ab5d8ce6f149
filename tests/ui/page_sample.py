"""A small, lived-in memory for the page's tests and its screenshot."""

from datetime import timedelta

from keepwell import times

SECRET = "ghp_" + "a1B2c3" * 6
# Days ago, type, tags and text.
NOTES = [
    (0.01, "short_term", "release", "Halfway through the 2.4 release notes; the upgrade section is still to write."),
    (0.2, "long_term", "preferences", "Prefers short answers with the code first and the explanation after."),
    (1, "episodic", "atlas incident", "Rolled back the Atlas deployment after a migration locked the orders table."),
    (2, "long_term", "atlas database", "Atlas runs on PostgreSQL 17, with a read replica for reports."),
    (3, "long_term", "home", "The cat, Miso, is allergic to chicken and eats the salmon food only."),
    (5, "episodic", "travel", "Booked the night train to Vienna for the spring conference."),
    (9, "long_term", "atlas release", "Every deployment needs a green staging run and a tested way to roll back."),
    (12, "episodic", "garden", "Planted garlic and broad beans in the north bed."),
    (16, "long_term", "preferences", "Writes Python with type hints, and formats it with ruff."),
    (16.2, "episodic", "beacon release", "Moved the Beacon deployment to Kubernetes; releases now take four minutes."),
    (23, "long_term", "food", "Vegetarian, and fond of Sichuan cooking."),
    (31, "episodic", "beacon", "Decided to keep Redis for queues and not to add Kafka."),
    (44, "long_term", "home", "The boiler is serviced every October."),
]
# What some of the notes are about, by a word of each.
FACTS = {
    "short answers": {"topic": "way of working", "pinned": True},
    "type hints": {"topic": "way of working"},
    "replica": {"topic": "Atlas"},
    "staging": {"topic": "releases"},
    "allergic": {"topic": "Miso", "cues": ["cat food", "vet"], "pinned": True},
    "Vegetarian": {"topic": "food", "cues": ["restaurant", "recipe"]},
}
ENTITIES = [
    ("Atlas", "project", "The order service", [("stores in", "PostgreSQL"), ("runs on", "Kubernetes")]),
    (
        "Beacon",
        "project",
        "Sends notifications",
        [("queues in", "Redis"), ("runs on", "Kubernetes"), ("calls", "Atlas")],
    ),
    ("Platform team", "team", "Meets on Mondays", [("owns", "Atlas"), ("owns", "Beacon"), ("based in", "Lisbon")]),
    ("PostgreSQL", "technology", "Version 17", []),
    ("Redis", "technology", "Used for queues only", []),
    ("Kubernetes", "technology", "Two clusters", [("watched by", "Grafana")]),
    ("Lisbon", "place", "Home since 2021", []),
    ("Miso", "pet", "A grey cat", [("lives in", "Lisbon")]),
]


async def fill(memory):
    """Returns the id of the memory that has a history."""
    now = times.now()
    for name, kind, fact, links in ENTITIES:
        relations = [{"type": verb, "target": target} for verb, target in links]
        stored = await memory.store_entity(name, kind, observations=[fact], relations=relations)
        await memory.update_memory(stored["id"], occurred_at=now - timedelta(days=20 + 2 * len(name)))
    for days, kind, tags, content in reversed(NOTES):
        about = next((fields for words, fields in FACTS.items() if words in content), {})
        await memory.store_memory(content, kind, tags=tags.split(), occurred_at=now - timedelta(days=days), **about)
    text = "Atlas is deployed on {} mornings, and never before a holiday."
    fields = {"tags": ["atlas", "release"], "category": "work_project", "occurred_at": now - timedelta(days=4)}
    stored = await memory.store_memory(text.format("Tuesday"), topic="Atlas", **fields)
    await memory.create_checkpoint("Before the new schedule")
    await memory.update_memory(stored["id"], text.format("Thursday"))
    return stored["id"]


async def add_doubts(memory):
    """One of each thing that a review finds."""
    now = times.now()
    await memory.store_memory("I live in Porto.", topic="home city", occurred_at=now - timedelta(days=900))
    await memory.store_memory("I live in Lisbon.", topic="home city", occurred_at=now - timedelta(days=60))
    await memory.store_memory("I drink my coffee black.", occurred_at=now - timedelta(days=80))
    await memory.store_memory("I drink my coffee BLACK.", occurred_at=now - timedelta(days=8))
    await memory.store_memory("I am going to the dentist tomorrow.", occurred_at=now - timedelta(days=30))
    await memory.store_memory(f"The staging deploy script reads its release token, {SECRET}, from the vault.")
