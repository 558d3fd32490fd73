"""python -m tests.fuzz.mutate COUNT FILE...: exercises seeded mutations under caps of 2 GiB and 20 s each."""

import faulthandler
import resource
import sys
from pathlib import Path

from tests.fuzz.exercise import exercise
from tests.fuzz.seeds import mutations

resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
count, split = int(sys.argv[1]), 0
for name in sys.argv[2:]:
    for seed, data in enumerate(mutations(Path(name).read_bytes(), count)):
        faulthandler.dump_traceback_later(20, exit=True)
        try:
            split += exercise(data)
        except BaseException as error:
            error.add_note(f"mutation {seed} of {name}")
            raise
print(split)
