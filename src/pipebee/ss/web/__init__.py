"""The server behind ss-web, and its page."""

import os

STATIC = os.path.join(os.path.dirname(os.path.abspath(__file__)), "static")


def static(name: str) -> str:
    with open(os.path.join(STATIC, name), encoding="utf-8") as file:
        return file.read()
