"""A seccomp filter for what namespaces leave open. Bubblewrap takes it ready compiled."""

import errno
import struct

# The kernel's names for the architectures, in the order of the numbers below.
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

_CLONE, _SOCKET = (56, 220), (41, 198)
_REFUSED = {
    # The kernel's key rings are inherited, and may hold secrets.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # These hold memory that is counted against no process.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "msgget": (68, 186),
    "semget": (64, 190),
    # In a user namespace of its own, code could mount a file system with no limit on size.
    "unshare": (272, 97),
    # The sandbox's first process must stay as it is, since it is what gets killed.
    "ptrace": (101, 117),
    "process_vm_writev": (311, 271),
    # A filter cannot see the arguments of these. Libraries fall back to older calls.
    "clone3": (435, 435),
    "io_uring_setup": (425, 425),
}
_NEW_USER_NAMESPACE = 0x10000000
_LAST_SOCKET_FAMILY = 16  # netlink; some later ones, such as vsock, ignore network namespaces
_LAST_NATIVE_CALL = 0x3FFFFFFF  # those above are x32's

_LOAD, _RETURN = 0x20, 0x06
_EQUALS, _EXCEEDS, _HAS_BIT = 0x15, 0x25, 0x45
_CALL, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16  # offsets in `struct seccomp_data`
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.ENOSYS


def compiled_filter(machine: str) -> bytes:
    column = list(ARCHITECTURES).index(machine)
    return b"".join(
        [
            _instruction(_LOAD, _ARCHITECTURE),
            _instruction(_EQUALS, ARCHITECTURES[machine], skip_if=1)
            + _instruction(_RETURN, _REFUSE),
            _instruction(_LOAD, _CALL),
            _refuse_if(_EXCEEDS, _LAST_NATIVE_CALL),
            *(_refuse_if(_EQUALS, numbers[column]) for numbers in _REFUSED.values()),
            _by_argument(_CLONE[column], _refuse_if(_HAS_BIT, _NEW_USER_NAMESPACE)),
            _by_argument(_SOCKET[column], _refuse_if(_EXCEEDS, _LAST_SOCKET_FAMILY)),
            _instruction(_RETURN, _ALLOW),
        ]
    )


def _by_argument(call: int, refusal: bytes) -> bytes:
    steps = _instruction(_LOAD, _FIRST_ARGUMENT) + refusal + _instruction(_RETURN, _ALLOW)
    return _instruction(_EQUALS, call, skip_unless=len(steps) // 8) + steps


def _refuse_if(test: int, value: int) -> bytes:
    return _instruction(test, value, skip_unless=1) + _instruction(_RETURN, _REFUSE)


def _instruction(operation: int, value: int, *, skip_if: int = 0, skip_unless: int = 0) -> bytes:
    return struct.pack("=HBBI", operation, skip_if, skip_unless, value)
