"""Saves when it is asked to end, as a trainer with a DataLoader does.

Usage: saves_on_signal.py SIGNAL
"""

import multiprocessing
import signal
import sys
import threading
import time


def main(name: str) -> None:
    loader = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
    loader.daemon = True
    loader.start()
    asked = threading.Event()
    signal.signal(signal.Signals[name], lambda *_: asked.set())
    print("ready")
    asked.wait()
    # The save takes a while, and a loader that was signalled with us is dead by its end.
    loader.join(0.5)
    if not loader.is_alive():
        sys.exit("the loader exited unexpectedly")
    print("SAVED")


if __name__ == "__main__":
    main(*sys.argv[1:])
