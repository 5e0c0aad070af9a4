"""Types at an interactive shell, in which `$node` starts a program, and prints what came of it."""

import fcntl
import os
import pty
import select
import struct
import sys
import termios
import time
from pathlib import Path

PATIENCE_SECONDS = 20
PROMPT = "ready> "


class Shell:
    def __init__(self) -> None:
        child, self.terminal = pty.fork()
        if not child:
            os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"], os.environ | {"PS1": PROMPT})
        self.unread = ""
        self.expect(PROMPT)

    def type(self, keys: str) -> None:
        os.write(self.terminal, keys.encode())

    def expect(self, text: str) -> None:
        while text not in self.unread:
            assert select.select([self.terminal], [], [], PATIENCE_SECONDS)[0], (text, self.unread)
            self.unread += os.read(self.terminal, 4096).decode(errors="replace")
        self.unread = self.unread.split(text, 1)[1]

    def start(self, script: str, around: str = "{}") -> None:
        """The script must print `up`."""
        Path("program.py").write_text(script)
        self.type(around.format("$node python3 program.py") + "\n")
        self.expect("up")


def is_growing(file: str) -> bool:
    before = os.path.getsize(file)
    time.sleep(0.4)
    return os.path.getsize(file) > before


def suspend(shell: Shell) -> None:
    shell.start("import time\nlog = open('log', 'wb', 0)\nprint('up')\nwhile log.write(b'.'): time.sleep(0.01)")
    shell.type("\x1a")
    shell.expect("Stopped")
    print("after Ctrl-Z:", is_growing("log"))
    shell.type("bg\n")
    shell.expect("&")
    while not is_growing("log"):
        pass
    shell.type("kill %1; wait %1; echo status $?.\n")
    shell.expect("status 143.")


def suspend_itself(shell: Shell) -> None:
    shell.start("import os, signal\nprint('up')\nos.kill(0, signal.SIGTSTP)\nprint('resumed', input())")
    shell.expect("Stopped")
    shell.type("fg\nword\n")
    shell.expect("resumed word")


def interrupt_a_loop(shell: Shell) -> None:
    loop = "bash -c 'for n in 1 2; do {}; echo $n >>rounds; done'"
    Path("rounds").write_text("")
    shell.start("import time\nprint('up')\ntime.sleep(3)", loop)
    shell.type("\x03")
    shell.expect(PROMPT)
    print("rounds:", Path("rounds").read_text())


def resize(shell: Shell) -> None:
    shell.start(
        "import os, signal\nsignal.pthread_sigmask(0, [signal.SIGWINCH])\nprint('up')\n"
        "signal.sigwait([signal.SIGWINCH])\nprint(os.get_terminal_size())"
    )
    fcntl.ioctl(shell.terminal, termios.TIOCSWINSZ, struct.pack("4H", 50, 133, 0, 0))
    shell.expect("columns=133, lines=50")


def curses(shell: Shell) -> None:
    shell.start("import sys, tty\ntty.setcbreak(1)\nprint('up')\nprint('got', sys.stdin.read(1))")
    shell.type("k")
    shell.expect("got k")


def ask_on_dev_tty(shell: Shell) -> None:
    shell.start("terminal = open('/dev/tty')\nprint('up')\nprint('got', terminal.readline())")
    shell.type("word\n")
    shell.expect("got word")


globals()[sys.argv[1]](Shell())
print("done")
