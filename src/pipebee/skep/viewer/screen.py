"""The live tree on a terminal, with one bee in detail below it."""

import contextlib
import curses
import os
import time
import unicodedata
from collections.abc import Iterable, Iterator

from pipebee.skep.viewer import lines
from pipebee.skep.viewer.tree import BeeTree, Node

_FRAME_SECONDS = 0.08
_REPAINT_SECONDS = 1.0
_HELP = "↑↓ bee  PgUp PgDn scroll  f follow  space pause  q quit"
_MOVES = {curses.KEY_UP: -1, ord("k"): -1, curses.KEY_DOWN: 1, ord("j"): 1}
_SCROLLS = {curses.KEY_PPAGE: -1, ord("u"): -1, curses.KEY_NPAGE: 1, ord("d"): 1}


class Quit(Exception):
    """The user has seen enough."""


def can_draw() -> bool:
    """Whether standard output is a terminal that has a cursor to move, and that we are not in the background of."""
    try:
        curses.setupterm(fd=1)
        with contextlib.suppress(OSError):
            if os.tcgetpgrp(1) != os.getpgrp():
                return False
        return os.isatty(1) and bool(curses.tigetstr("cup"))
    except curses.error:
        return False


class Screen:
    """Keys are read from descriptor 0, which this makes the terminal. `is_held` once the user has pressed one."""

    def __init__(self, tree: BeeTree) -> None:
        self.is_held = False
        self._tree = tree
        self._chosen: Node | None = None
        self._scroll = 0
        self._is_paused = False
        self._drawn_at = self._painted_at = 0.0
        os.dup2(1, 0)
        self._window = curses.initscr()
        curses.noecho()
        curses.cbreak()
        self._window.keypad(True)
        self._window.nodelay(True)
        self._styles = {"title": curses.A_BOLD, "observe": curses.A_DIM}
        with contextlib.suppress(curses.error):
            curses.curs_set(0)
        with contextlib.suppress(curses.error, ValueError):
            curses.start_color()
            curses.use_default_colors()
            colours = {"succeeded": curses.COLOR_GREEN, "action": curses.COLOR_CYAN, "spawn": curses.COLOR_YELLOW}
            colours |= dict.fromkeys(("failed", "error"), curses.COLOR_RED)
            for number, (style, colour) in enumerate(() if os.environ.get("NO_COLOR") else colours.items(), 1):
                curses.init_pair(number, colour, -1)
                self._styles[style] = curses.color_pair(number)

    def close(self) -> None:
        with contextlib.suppress(curses.error):
            curses.endwin()

    def attend(self, seconds: float = 0) -> None:
        """Draw and take keys for `seconds`, and for as long as the user has paused. Cheap if no frame is due."""
        until = time.monotonic() + seconds
        while True:
            if time.monotonic() - self._drawn_at >= _FRAME_SECONDS:
                while (key := self._window.getch()) != -1:
                    self._take(key)
                self._draw()
                self._drawn_at = time.monotonic()
            left = _FRAME_SECONDS if self._is_paused else until - time.monotonic()
            if left <= 0:
                return
            time.sleep(min(left, _FRAME_SECONDS))

    def _take(self, key: int) -> None:
        if key == ord("q"):
            raise Quit
        self.is_held |= key in _MOVES or key in _SCROLLS or key == ord(" ")
        current = self._chosen or self._tree.latest
        if key in _MOVES and current:
            nodes = [node for _, node in self._tree.rows()]
            self._chosen, self._scroll = nodes[max(0, min(nodes.index(current) + _MOVES[key], len(nodes) - 1))], 0
        elif key in _SCROLLS:
            self._chosen, self._scroll = current, self._scroll + _SCROLLS[key] * (curses.LINES // 3 + 1)
        elif key == ord("f"):
            self._chosen, self._scroll = None, 0
        elif key == ord(" "):
            self._is_paused = not self._is_paused

    def _draw(self) -> None:
        window, rows, shown = self._window, self._tree.rows(), self._chosen or self._tree.latest
        if shown is None:
            return
        height, width = window.getmaxyx()
        nodes = [node for _, node in rows]
        tree_height = min(len(rows), max(1, (height - 3) // 2))
        top = max(0, min(nodes.index(shown) - tree_height // 2, len(rows) - tree_height))
        window.erase()
        self._put(0, lines.totals(self._tree, nodes) + ", paused" * self._is_paused, curses.A_BOLD)
        for y, (lead, node) in enumerate(rows[top : top + tree_height], 1):
            style, text = lines.row(lead, node)
            self._put(y, text, self._styles.get(style, 0) | (curses.A_REVERSE if node is shown else 0))
        self._put(tree_height + 1, "─" * width, curses.A_DIM)
        for y, (style, text) in enumerate(self._detail(shown, height - tree_height - 3, width), tree_height + 2):
            self._put(y, text, self._styles.get(style, 0))
        self._put(height - 1, _HELP, curses.A_DIM)
        if time.monotonic() - self._painted_at > _REPAINT_SECONDS:  # over whatever another stage has printed
            self._painted_at = time.monotonic()
            window.redrawwin()
        window.refresh()

    def _detail(self, node: Node, room: int, width: int) -> list[lines.Line]:
        """Its title, and a window on the rest. Unscrolled, that has its latest history and the start of its view."""
        title, *goal = lines.heading(node)
        past, view = _fitted([*goal, *lines.history(node)], width), _fitted(lines.last_view(node), width)
        room = max(0, room - 1)
        last = max(0, len(past) + len(view) - room)
        home = min(max(0, len(past) - room // 2), last)
        self._scroll = max(-home, min(self._scroll, last - home))
        return [title, *(past + view)[home + self._scroll :][:room]]

    def _put(self, y: int, text: str, attributes: int) -> None:
        encoding = self._window.encoding
        fitted = next(_wrapped(text, self._window.getmaxyx()[1])).encode(encoding, "replace").decode(encoding)
        with contextlib.suppress(curses.error):  # the last cell, or a terminal that has just shrunk
            self._window.addstr(y, 0, fitted, attributes)


def _fitted(whole: Iterable[lines.Line], width: int) -> list[lines.Line]:
    return [(style, part) for style, text in whole for part in _wrapped(text, width)]


def _wrapped(text: str, width: int) -> Iterator[str]:
    """Pieces that each fit `width` columns, those after the first indented."""
    piece, used = "", 0
    for character in text:
        columns = 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if used + columns > width:
            yield piece
            piece, used = "    ", 4
        piece, used = piece + character, used + columns
    yield piece
