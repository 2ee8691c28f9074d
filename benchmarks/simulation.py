"""Examples a second that `check_recovery` runs on the refund desk, with its scripted model."""

import time

from examples.test_refund_desk import TASK, desk
from supervisor.testing import check_recovery


def main():
    built = 0

    def build():
        nonlocal built
        built += 1
        return desk()

    check_recovery(desk, TASK, examples=5)
    began = time.process_time()
    check_recovery(build, TASK, examples=1000)
    print(f"{built} examples at {built / (time.process_time() - began):.0f} a CPU second")


if __name__ == "__main__":
    main()
