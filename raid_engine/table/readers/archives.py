"""Unpacking compressed streams and zip archives within the size limit."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO, Any

from raid_engine.errors import InputError
from raid_engine.table.options import Limits
from raid_engine.table.readers.plink import FILESET_SUFFIXES, check_fileset_shape
from raid_engine.table.readers.size_scan import scan_size
from raid_engine.table.text import quote_values

ZIP_SIGNATURE = b"PK\x03\x04"
_OPENERS_BY_SIGNATURE: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
_FILESETS = (FILESET_SUFFIXES, (".sas7bdat", ".sas7bcat"))
"""The suffixes of files that form one table, with the file of its data first."""
_DECOMPRESSION_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError)


def unpack_file(data: bytes, limits: Limits) -> tuple[bytes, dict[str, bytes]]:
    """Return the data file in an archive or compressed stream, and its fileset by suffix.

    Any other data, a workbook included, is returned unchanged. The fileset is usually empty.
    """
    try:
        for signature, open_stream in _OPENERS_BY_SIGNATURE.items():
            if re.match(signature, data):
                with open_stream(io.BytesIO(data)) as stream:
                    scan_size(stream, limits, is_packed=True)
                    data = stream.read()
                break
        data, fileset = _extract_zip_members(data, limits)
        # An archive may hold a workbook, which is itself an archive.
        return (data, fileset) if fileset else _extract_zip_members(data, limits)
    except InputError:
        raise
    except (zipfile.BadZipFile, *_DECOMPRESSION_ERRORS) as error:
        raise InputError("unreadable_file", f"the file is damaged: {error}") from None


def _extract_zip_members(data: bytes, limits: Limits) -> tuple[bytes, dict[str, bytes]]:
    if not data.startswith(ZIP_SIGNATURE):
        return data, {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_unpacked_size(sum(member.file_size for member in archive.infolist()))
        if _WORKBOOK_PARTS.intersection(archive.namelist()):
            # Unlike calamine, testzip stops at a member's declared size and verifies its CRC.
            if corrupt_member := archive.testzip():
                raise zipfile.BadZipFile(f"its part {corrupt_member!r} fails its checksum")
            return data, {}

        def read_member(name: str) -> bytes:
            with archive.open(name) as member:
                scan_size(member, limits, is_packed=True)
                return member.read(limits.max_unpacked_bytes)

        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        suffixes = [PurePosixPath(name).suffix.lower() for name in names]
        names_by_suffix = dict(zip(suffixes, names, strict=True))
        for fileset in _FILESETS:
            if all(suffixes.count(suffix) == 1 for suffix in fileset):
                files = {suffix: read_member(names_by_suffix[suffix]) for suffix in fileset[1:]}
                if fileset == FILESET_SUFFIXES:
                    check_fileset_shape(files, limits)
                data = read_member(names_by_suffix[fileset[0]])
                return data, files | {fileset[0]: data}
        if len(names) != 1:
            detail = "the archive must hold one file, or one each of .bed, .bim and .fam, not"
            raise InputError("ambiguous_archive", f"{detail} {len(names)} ({quote_values(names)})")
        return read_member(names[0]), {}
