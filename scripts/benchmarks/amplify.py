"""One recording as a cluster many times its size: python -m scripts.benchmarks.amplify COPIES > audit.log

Copy k runs beside the others in the namespaces team-a{k}, team-b{k} and team-c{k}, with its own identifiers, so the
recording's right answers hold for every copy. 161 copies of `churn` make a million events.
"""

import re
import sys
from collections.abc import Iterator

from tests.support.recordings import lines_of

_UNIQUE = re.compile(
    rb"(?P<team>team-[abc])"
    rb"|(?P<uid>\b[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{8})[0-9a-f]{4}\b"
    rb'|(?P<version>"resourceVersion":"\d+)'
)
_SLOTS = {"team": b"%(k)d", "uid": b"%(k)04x", "version": b"%(k)04d"}


def amplified(copies: int) -> Iterator[bytes]:
    for line in lines_of("churn"):
        template = _UNIQUE.sub(
            lambda found: found[found.lastgroup] + _SLOTS[found.lastgroup], line.replace(b"%", b"%%")
        )
        for k in range(copies if b"team-" in line else 1):
            yield template % {b"k": k}


if __name__ == "__main__":
    sys.stdout.buffer.writelines(amplified(int(sys.argv[1])))
