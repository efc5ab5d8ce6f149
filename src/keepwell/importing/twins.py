"""Tags of two records, joined."""

from keepwell.sync.merging import all_tags as all_tags
