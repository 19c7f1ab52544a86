"""The tools of `conftest.contract`. Each notes in `ran` that it has run."""

from pathlib import Path


def note(name):
    with open("ran", "a") as ran:
        print(name, file=ran)


def publish() -> str:
    """Publishes the site."""
    note("publish")
    return "tool-says-published"


def copy() -> str:
    """Publishes the site by hand."""
    note("copy")
    Path("live").touch()
    return "tool-says-copied"


def flaky() -> str:
    """Publishes the site by a mirror."""
    note("flaky")
    raise OSError("the mirror is down")


def look() -> str:
    """Shows the site."""
    note("look")
    return "tool-shows-the-site"


def wipe() -> str:
    """Deletes the site."""
    note("wipe")
    return "wiped"


ALL = [publish, copy, flaky, look, wipe]
