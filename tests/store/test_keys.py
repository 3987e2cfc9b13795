import pytest

from raid_store.errors import Conflict, NotFound
from raid_store.keys import Caller, create_key, find_callers, has_keys, list_keys, revoke_key


def test_a_key_is_found_but_not_stored(database):
    key = create_key(database, "fetcher", "lab", read_only=True)
    assert find_callers(database, [key, key[:-1]]) == {key: Caller("lab", True)}
    assert key[5:] not in repr(list_keys(database))


def test_revoking_the_last_key_keeps_authentication_required(database):
    assert not has_keys(database)
    key = create_key(database, "only")
    revoke_key(database, "only")
    assert find_callers(database, [key]) == {}
    assert has_keys(database)
    with pytest.raises(NotFound):
        revoke_key(database, "only")


def test_ambiguous_name_revokes_no_key(database):
    keys = [create_key(database, "pipeline", owner) for owner in ("a", "b")]
    with pytest.raises(Conflict):
        revoke_key(database, "pipeline")
    assert len(find_callers(database, keys)) == 2
    revoke_key(database, next(key.id for key in list_keys(database) if key.owner == "a"))
    assert list(find_callers(database, keys)) == keys[1:]


def test_key_is_revoked_by_its_value(database):
    leaked, other = create_key(database, "twin"), create_key(database, "twin")
    revoke_key(database, leaked)
    assert list(find_callers(database, [leaked, other])) == [other]
