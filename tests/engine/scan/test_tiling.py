import pytest

from raid_engine.scan.tiling import list_tiles, select_piece


@pytest.mark.parametrize("count", [1, 2, 8, 1000])
def test_pieces_hold_each_tile_once(count):
    tiles = list_tiles([4096] * 24 + [1700, 640], [True] * 25 + [False])
    pieces = [select_piece(tiles, index, count) for index in range(count)]
    assert [tile for piece in pieces for tile in piece] == tiles
    assert len({tile[:2] for tile in tiles}) == 26 * 27 / 2
    costs = [tile.cost for tile in tiles]
    assert all(sum(t.cost for t in piece) <= sum(costs) / count + max(costs) for piece in pieces)
