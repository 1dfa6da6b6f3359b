"""older_kernel.py FEATURES COMMAND...: runs the command as on a kernel without those features."""

import errno
import os
import sys

from capsand.sandbox.server.linux import bpf, privileges, syscalls

MISSING = bpf.fail_with(errno.ENOSYS)
RULES = {
    "landlock": bpf.Rule("landlock_create_ruleset", action=MISSING),
    "openat2": bpf.Rule("openat2", action=MISSING),
    "traps": bpf.Rule("seccomp", action=bpf.fail_with(errno.EINVAL)),
    "prctl": bpf.Rule("prctl", (bpf.Argument(0, (22,)),), bpf.fail_with(errno.EINVAL)),
}

if __name__ == "__main__":
    numbers = syscalls.this_architecture().numbers | {"landlock_create_ruleset": 444}
    architecture = syscalls.this_architecture()._replace(numbers=numbers)
    privileges.forbid_new_privileges()
    rules = [RULES[name] for name in sys.argv[1].replace("seccomp", "traps,prctl").split(",")]
    bpf.install(bpf.assemble(architecture, rules, default=bpf.ALLOW))
    os.execv(sys.argv[2], sys.argv[2:])
