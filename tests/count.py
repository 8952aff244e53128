"""count.py DIRECTORY: prints how many tests passed, failed and were skipped in the JUnit files there."""

import sys
from pathlib import Path
from xml.etree import ElementTree

passed = failed = skipped = 0
for report in sorted(Path(sys.argv[1]).glob("*.xml")):
    for case in ElementTree.parse(report).iter("testcase"):
        problem = next((child for child in case if child.tag in ("failure", "error")), None)
        if problem is not None:
            failed += 1
            if report.stem != "pytest":  # which has printed its own
                print(f"{report.stem}: {case.get('name')}: {problem.text}", file=sys.stderr)
        elif case.find("skipped") is not None:
            skipped += 1
        else:
            passed += 1
print(passed, failed, skipped)
