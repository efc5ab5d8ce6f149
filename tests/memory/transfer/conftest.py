from import_fixtures import bring, bring_sample, memory
from sync_support import folder, pair, passphrase

__all__ = ["bring", "bring_sample", "folder", "memory", "pair", "passphrase"]
