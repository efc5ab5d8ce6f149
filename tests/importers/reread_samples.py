"""Files that version 0.1.0 read otherwise. `imported_by_0.1.0.jsonl` is its export of a store that took them in."""

from import_samples import chat, claude_chat, document, lines
from import_support import write
from transcript_samples import claude_code, claude_line, gemini, stamp

_INSTRUCTIONS = "The user provided the following information about themselves. User profile:\n```Keeps six hives.```"
_ARTIFACT = '<antThinking>Hm.</antThinking>Here.\n<antArtifact title="Jars">\nOrder forty.\n</antArtifact>'
_START, *_SAID = gemini(["Smoke is from pine.", "Pine it is."], "g1")
_SAID[0]["content"] = "Smoke is from pine."

IMPORTED = {
    "CLAUDE.md": (
        "# Apiary\n\nNever do these:\n\n- Open a hive in rain\n- Feed shop honey\n\n"
        "**Tools:**\n- Smoker\n  - lit with pine\n- Shed:\n  - veil\n  - gloves\n\n"
        "Weigh like this:\n```sh\nweigh --all\n```\n\n| Hive | Queen |\n|---|---|\n| North | Red |\n\n"
        "See [[Mites|the mite page]]. <private>I am selling up.</private>\n"
    ),
    "Zoë Marsh.md": "Allergic to stings.\n\n- Works on Sundays\n",
    "Ben Ash.md": "- Works on Sundays\n",
    "feeder.md": "---\ntitle: Feeder\ncreated: 2025-02-03\n---\n- [pro] Holds a lot\n- [con] Holds a lot\n",
    "Extractor.md": "---\ntitle: Extractor\nmaker: Spinwell\n---\n",
    "2025_04_05.md": "- Marked the queen\n",
    "diary.txt": "2025-05-06\nA swarm left.\n\nNot to be fed:\n- brown sugar\n",
    "chatgpt.json": document(
        [
            chat(
                "c1",
                ("user", "", {"content": {"content_type": "user_editable_context", "user_profile": _INSTRUCTIONS}}),
                ("user", "The scale's password: hunter22", {}),
                ("assistant", 'Ask \ue200entity\ue202["shop","Waxworks"]\ue201.\ue206', {}),
            )
        ]
    ),
    "claude.json": document([claude_chat("c2", "List the jars.", _ARTIFACT)]),
    "memories.json": document([{"conversations_memory": "**Work**\n\nSells at:\n- the market\n\nHas a van."}]),
    "gemini.json": document(_START | {"messages": [*_SAID[::2], {"id": "n", "type": "info", "content": "Stopped."}]}),
    "s1.jsonl": lines(*claude_code(["Use token=abc123def <private>and hush</private>", "Using it."])),
    "s2.jsonl": lines(*claude_code(["Use token=abc123def <private>and hush</private>", "Using it.", "Why?"], "s2")[2:]),
}
# The hook was told `LAST_REPLY` before the transcript had it.
LAST_REPLY = "In grams."
CAPTURED = [
    claude_line("user", "Weigh the honey. <private>For the tax office.</private>", "h1", sessionId="s3"),
    claude_line("assistant", "Which unit?", "h2", "h1", sessionId="s3", timestamp=stamp(1)),
    claude_line("user", "The small one.", "h3", "h2", sessionId="s3", timestamp=stamp(2)),
    claude_line("assistant", LAST_REPLY, "h4", "h3", sessionId="s3", timestamp=stamp(3)),
]


def write_all(folder):
    for name, text in IMPORTED.items():
        write(folder / name, text)
    return folder
