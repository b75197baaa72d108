"""Judges receipts with InsumerAPI's own verifier.

Reads { jwks, receipts } on stdin, and writes one report for each receipt.
"""

import json
import sys

from insumer_verify import verify_attestation

given = json.load(sys.stdin)
reports = [
    verify_attestation(
        {"data": receipt},
        jwks=given["jwks"],
        max_age=120,
        pq_required_from="2026-09-01T00:00:00Z",
    )
    for receipt in given["receipts"]
]
json.dump(reports, sys.stdout)
