"""What is inside a sync folder's files, and the keys that open them.

scrypt turns a passphrase into a secret, and that secret with a random salt into a key for AES-256-GCM. A machine keeps
the secret and never the passphrase. So it can still make the key for a salt that it meets later, as when two machines
have each begun in an empty folder.
"""

import base64
import functools
import json
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from keepwell import atomic
from keepwell.errors import InvalidInput, PassphraseNeeded, StoreUnavailable, WrongPassphrase
from keepwell.folders import data_folder
from keepwell.keys import compact_json, normalized
from keepwell.operations import sync_state
from keepwell.sync import folder
from keepwell.sync.folder import Machine, SyncFile

# 128 MB. It is part of the format rather than of a file, so that no carrier can lower it.
SCRYPT_COST = 2**17
_SECRET_SALT = b"keepwell sync passphrase"
_NONCE_BYTES = 12
_CLEAR_HEADER = b'{"keepwell_sync":1}'
_FORMAT = 2


@dataclass(frozen=True)
class Keyring:
    """A folder's keys as one machine knows them, all in hex. An empty keyring stands for an unencrypted folder."""

    secret: str = field(default="", repr=False)
    # The salt of the key with which this machine writes.
    salt: str = ""
    # By salt.
    keys: dict[str, str] = field(default_factory=dict, repr=False)
    # The salts of earlier passphrases.
    replaces: list[str] = field(default_factory=list)

    def trusts(self, file: SyncFile) -> bool:
        """Whether a file's name is that of one written with the present passphrase."""
        if not self.salt:
            return not file.salt
        return file.salt in self.keys and file.salt not in self.replaces

    def read(self, file: SyncFile) -> list[bytes] | None:
        """A file's lines; None if it is not whole. Raises `InvalidInput` if it is whole but cannot be used."""
        data = file.read()
        if data is None:
            return None
        header, _, body = data.partition(b"\n")
        if file.salt:
            plain = _decrypted(self.keys[file.salt], file, data)
            if plain is None:
                raise InvalidInput("It has been altered, or a newer Keepwell wrote it.")
            body = plain
        elif header != _CLEAR_HEADER:
            raise InvalidInput("A newer Keepwell wrote it; upgrade Keepwell.")
        return body.splitlines(keepends=True)

    def write(self, machine: Machine, number: int, lines: Sequence[bytes]) -> SyncFile:
        if not self.salt:
            return folder.write(machine, number, b"".join([_CLEAR_HEADER, b"\n", *lines]), "")
        values: dict[str, object] = {"keepwell_sync": _FORMAT}
        if number == folder.KEY_NUMBER:
            values["replaces"] = self.replaces
        header, nonce = compact_json(values).encode(), secrets.token_bytes(_NONCE_BYTES)
        cipher = AESGCM(bytes.fromhex(self.keys[self.salt]))
        sealed = cipher.encrypt(nonce, b"".join(lines), _associated_data(header, machine.id, number))
        # As text, because git may change line ends.
        return folder.write(machine, number, b"%s\n%s\n" % (header, base64.b64encode(nonce + sealed)), self.salt)

    def write_key_file(self, own: Machine) -> None:
        """Leave in this machine's folder one whole key file, for the key with which it writes."""
        kept = None
        for file in own.key_files:
            with suppress(OSError, InvalidInput):
                if file.salt == self.salt and self.read(file) is not None:
                    kept = file
        kept = kept or self.write(own, folder.KEY_NUMBER, [])
        folder.remove(file.path for file in own.key_files if file != kept)
        own.key_files[:] = [kept]

    def changed(self, passphrase: str) -> "Keyring":
        """With a new passphrase. The old keys stay, for the files that are still to be encrypted anew."""
        new = _new_keyring(_secret_of(passphrase))
        return replace(new, keys=self.keys | new.keys, replaces=sorted({*self.replaces, *self.keys}))


def is_encrypted(machines: Iterable[Machine]) -> bool:
    return any(file.salt for machine in machines for file in machine.key_files + machine.files)


def unlock(path: Path, machines: Sequence[Machine], kept: Keyring | None, passphrase: str | None) -> Keyring:
    """The keys to a folder, from a passphrase if one is given, or else from what this machine has kept.

    Raises unless they are those of the folder's present passphrase. Nothing is written.
    """
    if passphrase is not None:
        secret = _secret_of(passphrase)
    elif kept:
        secret = kept.secret
    elif is_encrypted(machines):
        raise PassphraseNeeded(f"The folder {path} is encrypted, and this machine lacks its passphrase{_remedy(path)}")
    else:
        raise PassphraseNeeded(sync_state.needs_passphrase(str(path)), is_new=True)
    samples = _samples(machines)
    own = kept if kept and kept.secret == secret else None
    replaced = set(kept.replaces if kept else ()).union(*(_replaced_by(data) for _, data in samples))
    keys, unopened = dict(own.keys if own else {}), []
    opened, confirmed = set(), set(kept.replaces if kept else ())
    for file, data in samples:
        if own and file.salt in own.replaces:
            continue
        key = keys.get(file.salt) or _derive(bytes.fromhex(secret), bytes.fromhex(file.salt), SCRYPT_COST).hex()
        if file.salt not in replaced and _decrypted(key, file, data) is not None:
            keys[file.salt] = key
            opened.add(file.salt)
            confirmed.update(_replaced_by(data))
        else:
            unopened.append(file)
    if own and own.salt not in replaced and (opened or not unopened):
        return replace(own, keys=keys, replaces=sorted(confirmed))
    if opened:
        return Keyring(secret, min(opened), keys, sorted(confirmed))
    if unopened and passphrase is not None:
        raise WrongPassphrase(f"That is not the passphrase of {path}, so nothing was done; try again.")
    if unopened:
        raise PassphraseNeeded(f"The passphrase of {path} has been changed on another machine{_remedy(path)}")
    if is_encrypted(machines):
        raise StoreUnavailable(
            f"The passphrase cannot be checked, because every file in {path} is incomplete or altered; "
            "let the folder finish copying, and sync again."
        )
    return _new_keyring(secret)


def load(link: str) -> Keyring | None:
    """What this machine has kept for a link. A damaged file counts as none, since the passphrase makes it again."""
    try:
        return Keyring(**json.loads(_keyring_path(link).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def keep(link: str, keyring: Keyring) -> None:
    """Save a keyring outside the store, in a file that only its owner can read."""
    path = _keyring_path(link)
    if not keyring.salt:
        path.unlink(missing_ok=True)
        return
    data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with atomic.replacing(path, f"{path.name}.partial") as partial:
        partial.write_text(compact_json(asdict(keyring)), "utf-8")


def _remedy(path: Path) -> str:
    return (
        ", so nothing is synced; memories are kept here, and sent later. "
        f"Run `{sync_state.command_for(str(path))}` in a terminal, or set KEEPWELL_SYNC_PASSPHRASE."
    )


def _keyring_path(link: str) -> Path:
    return data_folder() / "sync-keys" / f"{link}.json"


def _new_keyring(secret: str) -> Keyring:
    salt = secrets.token_hex(16)
    return Keyring(secret, salt, {salt: _derive(bytes.fromhex(secret), bytes.fromhex(salt), SCRYPT_COST).hex()})


def _secret_of(passphrase: str) -> str:
    # Keyboards encode accents differently, and a passphrase that was kept in a file may end with a line break.
    typed = normalized("NFKC", passphrase).strip()
    if not typed:
        raise InvalidInput("The passphrase is blank; give one, or use --plain.")
    return _derive(typed.encode(errors="backslashreplace"), _SECRET_SALT, SCRYPT_COST).hex()


@functools.lru_cache(32)
def _derive(material: bytes, salt: bytes, cost: int) -> bytes:
    return Scrypt(salt, length=32, n=cost, r=8, p=1).derive(material)


def _samples(machines: Iterable[Machine]) -> list[tuple[SyncFile, bytes]]:
    """For each machine and salt, a whole file on which to try a key: the key file, or any if that has not arrived."""
    found: dict[tuple[str, str], tuple[SyncFile, bytes]] = {}
    for machine in machines:
        for file in machine.key_files + machine.files:
            if file.salt and (machine.id, file.salt) not in found:
                with suppress(OSError):
                    data = file.read()
                    if data is not None:
                        found[machine.id, file.salt] = file, data
    return list(found.values())


def _replaced_by(data: bytes) -> list[str]:
    """The salts that a key file replaces. They are unencrypted, so that a machine with an old key learns to stop.

    Forging them can only stop a sync.
    """
    try:
        return [salt for salt in json.loads(data.partition(b"\n")[0])["replaces"] if isinstance(salt, str)]
    except (ValueError, TypeError, KeyError, RecursionError):
        return []


def _decrypted(key: str, file: SyncFile, data: bytes) -> bytes | None:
    header, _, body = data.partition(b"\n")
    try:
        sealed = base64.b64decode(body)
        associated = _associated_data(header, file.machine, file.number)
        return AESGCM(bytes.fromhex(key)).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], associated)
    except (InvalidTag, ValueError):
        return None


def _associated_data(header: bytes, machine: str, number: int) -> bytes:
    """Authenticated with a file's content, so that it opens only where it was written."""
    return b"%s %s %d" % (header, machine.encode(), number)
