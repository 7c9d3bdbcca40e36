"""cold-code.py BINARY LINK_MAP PROFILES

Prints proxy/crates/pod/cold.ld: the large pieces of code that ran in none of the callgrind profiles.
`benches/run cold-code` calls it.
"""

import bisect
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

# Smaller pieces would make the list much longer, and save little.
MIN_SIZE = 256
# These run in a pod, though not in the profiles. valgrind shows an older processor and no vDSO, so aws-lc
# and glibc choose other code. No benchmark asks for metrics.
ALSO_RUN = re.compile(
    r"evex|avx512|fma|curve25519_x25519|p256|p384|mlkem_|futex|dl-(object|misc|minimal|lookup)|prometheus"
)
# A line of lld's map: address, size, and then archive(member):(section) or file:(section).
SECTION = re.compile(r" *(\w+) +\w+ +(\w+) +\d+ +\S+?(?:\((\S+)\))?:\((\.text\S*)\)$", re.M)
HEADER = """\
/* Written by `benches/run cold-code`. Code that a serving sidecar seldom runs.

   The kernel maps code 64 KiB at a time, so unused functions between used ones are resident too.
   Set apart, they are not. A name that no longer exists does no harm. */"""


def functions_that_ran(profiles):
    text = "".join(path.read_text() for path in Path(profiles).iterdir())
    return set(re.findall(r"^c?fn=\(\d+\) (.*?)(?:'\d+)?$", text, re.M))


def addresses(binary, names):
    listing = subprocess.check_output(["nm", "--demangle", "--defined-only", binary], text=True)
    symbols = (line.split(" ", 2) for line in listing.splitlines())
    return sorted(int(address, 16) for address, _, name in symbols if name in names)


def pattern(member, section):
    """Without the hashes and versions, which change from build to build."""
    if section == ".text":
        # glibc and assembly have one section for each file. aws-lc's files have a hash in front.
        name, is_hashed = re.subn(r"^[0-9a-f]{16}-", "", member)
        return name and f"*{'-' if is_hashed else ':'}{name}(.text)"
    section = re.sub(r"17h[0-9a-f]{16}E.*", "17h*", section)
    section = re.sub(r"Cs[0-9A-Za-z]{9,11}_", "Cs*_", section)
    section = re.sub(r"aws_lc_\d+_\d+_\d+_", "aws_lc_*_", section)
    return f"*({section})"


def main(binary, link_map, profiles):
    ran = addresses(binary, functions_that_ran(profiles))
    sizes, used = Counter(), set()
    for address, size, member, section in SECTION.findall(Path(link_map).read_text()):
        start, size, name = int(address, 16), int(size, 16), pattern(member, section)
        sizes[name] += size
        if bisect.bisect_left(ran, start) < bisect.bisect_left(ran, start + size) or ALSO_RUN.search(name):
            used.add(name)
    cold = sorted(name for name, size in sizes.items() if name and name not in used and size >= MIN_SIZE)
    print(HEADER, "SECTIONS {", "  .text.cold : {", *(f"    {name}" for name in cold), "  }", sep="\n")
    print("} INSERT AFTER .text;")


main(*sys.argv[1:])
