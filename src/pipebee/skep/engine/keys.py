"""Keys, and roles, which are names for sets of them."""

from collections.abc import Iterable, Mapping

Keys = str | Iterable[str]
Roles = Mapping[str, frozenset[str]]

ROLES: Roles = {"scout": frozenset({"read"}), "worker": frozenset({"read", "write"})}


def words(keys: Keys) -> frozenset[str]:
    """The names in a list, or in a text with commas."""
    listed = [keys] if isinstance(keys, str) else keys
    return frozenset(word for each in listed for word in each.replace(",", " ").split())


def key_set(keys: Keys, roles: Roles) -> frozenset[str]:
    """The keys that are named, and those of the roles that are."""
    return frozenset(key for word in words(keys) for key in roles.get(word, (word,)))


def listing(keys: Iterable[str]) -> str:
    return ", ".join(sorted(keys))
