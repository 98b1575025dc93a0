"""What a command's own process can do to itself at a step."""

import os
import random
import resource
import signal
import threading
import time


def kill(step, delay, number, _kind):
    """The delay lets the signal land inside a statement, a commit or the fold, and not only between them."""
    if number == step and delay is None:
        os.kill(os.getpid(), signal.SIGKILL)
    elif number == step:
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()


def fill_disk(step, number, _kind):
    """From this step on, every write to a file fails."""
    if number == step:
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def start_together(barrier, seed, number, _kind):
    """Then each dawdles in its own way, so that the writers overtake each other."""
    if number == 0:
        barrier.wait(60)
    time.sleep(random.Random(f"{seed} {number}").random() / 500)


class KillAfterCommits:
    """For a server, whose start takes steps of its own."""

    def __init__(self, commits, steps, delay):
        self.commits, self.steps, self.delay = commits, steps, delay

    def __call__(self, _number, kind):
        self.commits -= kind == "committed"
        if self.commits <= 0:
            kill(0, self.delay, self.steps, kind)
            self.steps -= 1


def nothing(*_):
    pass
