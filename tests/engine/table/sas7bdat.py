"""A writer of uncompressed, 32-bit, little-endian .sas7bdat files, which pyreadstat only reads."""

import struct

PAGE_SIZE, HEADER_SIZE, CELL_SIZE = 4096, 1024, 8
_SIGNATURE = bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
_PAGE_HEADER_SIZE, _POINTER_SIZE, _TEXT_HEADER_SIZE = 24, 12, 28


def encode_sas7bdat(frame):
    """Return a file with one page of metadata and one of rows. Text takes up to 8 bytes."""
    rows = b"".join(
        cell.encode().ljust(CELL_SIZE) if isinstance(cell, str) else struct.pack("<d", cell)
        for row in frame.itertuples(index=False)
        for cell in row
    )
    data_page = struct.pack("<16xHHH2x", 0x100, len(frame), 0) + rows
    return _encode_header() + _encode_metadata_page(frame) + data_page.ljust(PAGE_SIZE, b"\0")


def _encode_header():
    header = bytearray(_SIGNATURE.ljust(HEADER_SIZE, b"\0"))
    header[32:40] = b"\x22\x22\x00\x22\x22\x01\x021"  # 32 bits, no padding, little-endian, Unix
    header[70] = 20  # UTF-8
    header[84:92], header[156:164], header[216:224] = b"SAS FILE", b"DATA    ", b"9.0401M0"
    struct.pack_into("<3I", header, 196, HEADER_SIZE, PAGE_SIZE, 2)
    return bytes(header)


def _encode_metadata_page(frame):
    subheaders, page, end = _list_subheaders(frame), bytearray(PAGE_SIZE), PAGE_SIZE
    struct.pack_into("<HHH", page, 16, 0, len(subheaders), len(subheaders))
    for index, subheader in enumerate(subheaders):
        end -= len(subheader)
        page[end : end + len(subheader)] = subheader
        struct.pack_into(
            "<II", page, _PAGE_HEADER_SIZE + index * _POINTER_SIZE, end, len(subheader)
        )
    return bytes(page)


def _list_subheaders(frame):
    row_count, column_count = frame.shape
    row_size = struct.pack("<20x2I8x2I", CELL_SIZE * column_count, row_count, column_count, 0)
    text, names, attributes = bytes(_TEXT_HEADER_SIZE - 8), b"", b""
    for index, (name, cells) in enumerate(frame.items()):
        names += struct.pack("<3H2x", 0, 8 + len(text), len(name))
        text += name.encode().ljust(8)
        cell_type = 1 if cells.dtype.kind in "if" else 2
        attributes += struct.pack("<2I2xBx", CELL_SIZE * index, CELL_SIZE, cell_type)

    def encode_subheader(signature, body):
        return struct.pack("<iH6x", signature, len(body) + 8) + body + bytes(8)

    return [
        b"\xf7" * 4 + row_size[4:].ljust(476, b"\0"),
        b"\xf6" * 4 + struct.pack("<I4x", column_count),
        encode_subheader(-3, text),
        encode_subheader(-1, names),
        encode_subheader(-4, attributes),
        *[struct.pack("<i48x", -1026)] * column_count,  # No format and no label.
    ]
