// Keepwell's messages are written for callers of its tools. The page has other names for things, and other remedies.

export const LABELS = {
  content: "Text",
  memory_type: "Type",
  topic: "Topic",
  cues: "Cues",
  pinned: "Pinned",
  importance: "Importance",
  tags: "Tags",
  category: "Category",
  author: "Author",
  session: "Session",
  written_by: "Written by",
  occurred_at: "Happened",
  starts_at: "Starts",
  ends_at: "Ends",
  repeats: "Repeats",
  expires_at: "Expires",
  entity_type: "Type",
  confirmed_at: "Said again",
  quality: "Quality",
  role: "Role",
  source: "Source",
  metadata: "Metadata",
  since: "From",
  until: "To",
  query: "Search",
  matching: "Search",
  name: "Name",
  observations: "Observation",
  relations: "Relation",
  ids: "Selection",
  to: "Namespace",
};

const REWORDED = [
  [/^Nothing was changed, because \S+ has changed since .*/, "It was changed elsewhere just now, so nothing was done."],
  [/^The memory \S+ was superseded.*/, "That memory has been replaced by a newer one."],
  [/^The memory \S+ /, "That memory "],
  [/^There is no memory with the id .*/, "That memory is not in this namespace."],
  [/^There is no checkpoint with .*/, "That checkpoint is gone."],
  [/^That undo token has expired, after (\d+) days.*/, "That is too old to undo: changes are kept for $1 days."],
  [/^repeats needs starts_at.*/, "To repeat, it needs a day under “Starts”."],
  [/^ends_at is before starts_at.*/, "It cannot end before it starts."],
  [/^Until a prune, (.*) keeps them.*/, "Changes in $1 still lists them."],
  [/; narrow with since or until/, "; narrow them with “From” or “To”"],
  [/^Unless the user wants it kept.*/, "“Erase…” destroys it."],
  [/restore_files puts/, "`keepwell checkpoint restore --restore-files` puts"],
  [/^(\w+)\S* is not valid:/, (whole, name) => (LABELS[name] ? `“${LABELS[name]}” is not valid:` : whole)],
  [/^(\w+) is required and cannot be empty/, (whole, name) => (LABELS[name] ? `“${LABELS[name]}” is empty` : whole)],
  // A remedy that names a tool or an argument.
  [/; [^;.“"]*(?<![\w/\\])[a-z]+_[a-z_]+\b[^;.]*(?=\.)/, ""],
];
// The page says these itself, from the fields of the result, or has no use for them.
const LEFT_OUT = [
  /expires_at has passed/,
  /ids are listed|is one tag, comma and all/,
  /changed again later and were left/,
  /^The versions that it superseded|^These were made from it/,
  /there would be results|^In use for |^No memory has a /,
  /^Call update_memory |is replaced, as of now|stays current until/,
];

export function inPageWords(message = "") {
  const sentences = message
    .split(/(?<=\.) (?=[A-Z\d])/)
    .filter((sentence) => !LEFT_OUT.some((pattern) => pattern.test(sentence)));
  const reworded = (sentence) => REWORDED.reduce((text, [pattern, other]) => text.replace(pattern, other), sentence);
  // An id before a quoted text adds nothing for a reader.
  return sentences
    .map(reworded)
    .join(" ")
    .replace(/(?<=[:,] )[\w-]+ "([^"]*)"/g, "“$1”");
}
