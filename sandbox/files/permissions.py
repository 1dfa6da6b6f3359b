"""Carries a file's permissions over to the new file that replaces it.

Only root can give a file to another owner, or to a group that it is not in. When that fails, the
old owner and group get entries in the new file's ACL. If an ACL can't be set either, the mode is
narrowed so that nobody gains access.
"""

import functools
import operator
import os
import struct
from collections.abc import Callable, Iterable

_Acl = dict[tuple[int, int], int]  # rwx bits, by an entry's tag and ID

# The kernel's format: a version, and then the entries in the order of their tags.
_ACL_NAME = "system.posix_acl_access"
_VERSION = struct.pack("<I", 2)
_ENTRY = struct.Struct("<HHI")
_NAMED_USER, _NAMED_GROUP = 0x02, 0x08
_OWNER, _GROUP, _MASK, _OTHERS = ((tag, 0xFFFF_FFFF) for tag in (0x01, 0x04, 0x10, 0x20))


def copy_permissions(draft: int, folder: int, name: str, old: os.stat_result) -> bool:
    """Give `draft` the owner, group, mode, ACL and `user.` attributes of the file at `name`.

    Return whether everybody keeps exactly the access that they had.
    """
    # The attributes are read by path, since the old file may not be readable.
    path = f"/proc/self/fd/{folder}/{name}"
    acl, is_known = _of_mode(old.st_mode), True
    for attribute in _attribute_names(path):
        try:
            if attribute == _ACL_NAME:
                acl = _unpack(os.getxattr(path, attribute, follow_symlinks=False))
            elif attribute.startswith("user."):
                os.setxattr(draft, attribute, os.getxattr(path, attribute, follow_symlinks=False))
        except OSError:
            if attribute == _ACL_NAME:  # with an ACL, the mode's group bits are only the mask
                acl[_GROUP], is_known = 0, False
    own = os.fstat(draft)
    if own.st_gid != old.st_gid:
        _succeeds(os.fchown, draft, -1, old.st_gid)
        own = os.fstat(draft)  # some file systems report success and change nothing
        if own.st_gid != old.st_gid:
            acl = _for_another_group(acl, old.st_gid, own.st_gid)
    is_exact = _apply(draft, acl, own.st_mode)  # before `fchown`, while we still own the draft
    if own.st_uid != old.st_uid:
        _succeeds(os.fchown, draft, old.st_uid, -1)
        own = os.fstat(draft)
        if own.st_uid != old.st_uid:
            is_exact = _apply(draft, _for_another_owner(acl, old.st_uid, own), own.st_mode)
    return is_known and is_exact


def _attribute_names(file: int | str) -> list[str]:
    try:
        return os.listxattr(file, follow_symlinks=isinstance(file, int))
    except (AttributeError, OSError):  # the platform or the file system has no extended attributes
        return []


def _for_another_group(acl: _Acl, old_group: int, new_group: int) -> _Acl:
    """Return an ACL that gives the same access to a file that belongs to `new_group`."""
    acl = _without_mask(acl)
    acl[_NAMED_GROUP, old_group] = acl.get((_NAMED_GROUP, old_group), 0) | acl[_GROUP]
    # The new group's members counted as "others", unless a group entry gave them less.
    as_others = _common([acl[_OTHERS], *_rights(acl, _NAMED_GROUP)])
    acl[_GROUP] = acl.get((_NAMED_GROUP, new_group), as_others)
    return _with_mask(acl)


def _for_another_owner(acl: _Acl, old_owner: int, own: os.stat_result) -> _Acl:
    """Return an ACL that gives the same access to a file that this process owns."""
    acl, groups = _without_mask(acl), {os.getegid(), *os.getgroups()}
    entries = [(_NAMED_GROUP, group) for group in groups] + [_GROUP] * (own.st_gid in groups)
    by_group = [acl[entry] for entry in entries if entry in acl]
    ours = acl.pop((_NAMED_USER, own.st_uid), _union(by_group) if by_group else acl[_OTHERS])
    acl[_NAMED_USER, old_owner], acl[_OWNER] = acl[_OWNER], ours
    return _with_mask(acl)


def _apply(draft: int, acl: _Acl, present_mode: int) -> bool:
    """Set the ACL, or else the closest safe mode. Return whether the rights are exact."""
    if _MASK in acl and hasattr(os, "setxattr"):
        entries = (_ENTRY.pack(tag, bits, who) for (tag, who), bits in sorted(acl.items()))
        if _succeeds(os.setxattr, draft, _ACL_NAME, _VERSION + b"".join(entries)):
            return True
    mode, is_exact = _mode_within(acl), _MASK not in acl
    # A draft inherits its folder's default ACL, whose entries the group bits would enable.
    if _ACL_NAME in _attribute_names(draft) and not _succeeds(os.removexattr, draft, _ACL_NAME):
        mode, is_exact = mode & 0o707, False
    return (mode == present_mode & 0o7777 or _succeeds(os.fchmod, draft, mode)) and is_exact


def _mode_within(acl: _Acl) -> int:
    """Return the widest mode that gives nobody more access than the ACL does."""
    if _MASK in acl:
        acl = _without_mask(acl)
        users = _rights(acl, _NAMED_USER)
        acl[_GROUP] &= _common(users)
        acl[_OTHERS] &= _common(users + _rights(acl, _NAMED_GROUP))
    return acl[_OWNER] << 6 | acl[_GROUP] << 3 | acl[_OTHERS]


def _without_mask(acl: _Acl) -> _Acl:
    """Apply the mask to each entry and drop it, so that a wider mask later grants nothing new."""
    mask = acl.get(_MASK, 0o7)
    masked = [entry for entry in acl if entry not in (_OWNER, _MASK, _OTHERS)]
    limited = {entry: acl[entry] & mask for entry in (masked if mask else [_GROUP])}
    return {_OWNER: acl[_OWNER], **limited, _OTHERS: acl[_OTHERS]}


def _with_mask(acl: _Acl) -> _Acl:
    """Add a mask. It includes the bits of "others", as Linux ignores an ACL whose mask is 0."""
    return acl | {_MASK: _union(bits for entry, bits in acl.items() if entry != _OWNER)}


def _of_mode(mode: int) -> _Acl:
    """Return a mode as an ACL. The set-ID bits are dropped, as any write would drop them."""
    return {_OWNER: mode >> 6 & 0o7, _GROUP: mode >> 3 & 0o7, _OTHERS: mode & 0o7}


def _unpack(packed: bytes) -> _Acl:
    return {(tag, who): bits for tag, bits, who in _ENTRY.iter_unpack(packed[len(_VERSION) :])}


def _rights(acl: _Acl, wanted_tag: int) -> list[int]:
    return [bits for (tag, _), bits in acl.items() if tag == wanted_tag]


def _common(rights: Iterable[int]) -> int:
    return functools.reduce(operator.and_, rights, 0o7)


def _union(rights: Iterable[int]) -> int:
    return functools.reduce(operator.or_, rights, 0)


def _succeeds(call: Callable[..., object], *arguments: object) -> bool:
    """Return whether a call succeeds. CIFS and FUSE refuse many, which must not fail a write."""
    try:
        call(*arguments)
    except OSError:
        return False
    return True
