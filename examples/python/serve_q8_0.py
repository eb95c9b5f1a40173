"""A whole program that stays: Q8_0's decoder, with nothing but the standard library."""

import json
import struct
import sys

job = json.loads(input())
if (job["op"], job["scheme"]) != ("dequant", "q8_0"):
    print(json.dumps({"unsupported": "this program only decodes q8_0"}), flush=True)
    sys.exit()
print(json.dumps({"ready": 1}), flush=True)

for line in sys.stdin:
    launch = json.loads(line)
    src, dst = launch["arrays"]["src"], launch["arrays"]["dst"]
    with open(launch["file"], "r+b") as file:
        file.seek(src["offset"])
        blocks = file.read(src["shape"][0] * src["shape"][1])
        file.seek(dst["offset"])
        file.writelines(
            struct.pack("<32f", *(d * code for code in codes))
            for d, *codes in struct.iter_unpack("<e32b", blocks)
        )
    print(json.dumps({"done": launch["launch"]}), flush=True)
