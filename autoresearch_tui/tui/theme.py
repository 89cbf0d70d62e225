"""What each role looks like: in the dark, in the light, and with few colours or none."""

import os
from functools import cache
from typing import Any

from rich.style import Style
from textual.app import App
from textual.theme import Theme

from .preferences import recall

# Over SSH and in tmux there are often only 256 colours, so each of these also rounds to a good one of those.
_COLOURS = {
    # role: (dark, light)
    "background": ("#16171b", "#fcfcfc"),
    "foreground": ("#d8dae0", "#292b31"),
    "dim": ("#9095a1", "#656a76"),
    "faint": ("#4a4e5a", "#bbbec6"),
    "accent": ("#6cb6ff", "#0b62c9"),
    "good": ("#6fd49a", "#157a2e"),
    "bad": ("#ff8585", "#c42b2e"),
    "warn": ("#f0c36a", "#9c6200"),
    "other": ("#c9a2ff", "#7c43c9"),
    "extra": ("#62d6d6", "#0a7880"),
    "spark": ("#33527a", "#a9c8ee"),
    "band": ("#22242b", "#ededef"),
    "cursor": ("#2b4476", "#cfe1fa"),
    "added": ("#16301f", "#e0f6e2"),
    "removed": ("#381c21", "#fde5e5"),
    "added-word": ("#1f742f", "#a9ecb4"),
    "removed-word": ("#7c282e", "#f8b9bb"),
}
_BACKGROUNDS = ("band", "cursor", "added", "removed", "added-word", "removed-word")
_TYPEFACES = {"bold": "bold", "italic": "italic", "underline": "underline", "match": "reverse"}
# For a terminal of 16 colours. With NO_COLOR, Textual strips these too, and the typefaces are left.
_BASIC = {
    "accent": "cyan",
    "good": "green",
    "bad": "red",
    "warn": "yellow",
    "other": "magenta",
    "extra": "blue",
    "spark": "dim",
    "dim": "dim",
    "faint": "dim",
    "added-word": "underline",
    "removed-word": "underline",
}

DARK, LIGHT, PLAIN = "autoresearch-dark", "autoresearch-light", "ansi-dark"


def _colours(theme: str) -> dict[str, str]:
    return {role: pair[theme == LIGHT] for role, pair in _COLOURS.items()}


def clickable(roles: str, key: str) -> str:
    """The roles for text on which a click presses a key."""
    return f"{roles} @{key}"


@cache
def style(theme: str, roles: str) -> Style:
    """Later roles win."""
    roles, _, key = roles.partition("@")
    if key:
        return style(theme, roles) + Style.from_meta({"@click": f"app.press({key!r})"})
    if theme == PLAIN:
        looks = _TYPEFACES | _BASIC
        if "cursor" in roles:  # reversed, each colour would be a patch
            looks = {"cursor": "reverse", "bold": "bold"}
        return Style.parse(" ".join(looks.get(role, "") for role in roles.split()))
    colours = _colours(theme)
    looks = {role: f"on {value}" if role in _BACKGROUNDS else value for role, value in colours.items()}
    looks |= _TYPEFACES | ({"dim": colours["foreground"]} if "cursor" in roles else {})
    words = [looks[role] for role in roles.split()]
    return Style.parse(" ".join([colours["foreground"], "on", colours["background"], *words]))


def textual_theme(theme: str) -> Theme:
    """The same colours, for what Textual draws: the dialog, the text field and the command palette."""
    colours = _colours(theme)
    return Theme(
        name=theme,
        dark=theme == DARK,
        primary=colours["accent"],
        foreground=colours["foreground"],
        background=colours["background"],
        surface=colours["band"],
        panel=colours["band"],
        variables={
            "block-cursor-background": colours["cursor"],
            "block-cursor-foreground": colours["foreground"],
        },
    )


def use_theme(app: App[Any]) -> str:
    """Give the app the preferred theme, and no animation."""
    theme = preferred_theme(app.console.color_system)
    if theme != PLAIN:
        app.register_theme(textual_theme(DARK))
        app.register_theme(textual_theme(LIGHT))
    app.theme, app.animation_level = theme, "none"
    return theme


def preferred_theme(colour_system: str | None) -> str:
    if "NO_COLOR" in os.environ or colour_system not in ("256", "truecolor"):
        return PLAIN
    if (chosen := recall("theme")) in (DARK, LIGHT):
        return chosen
    return LIGHT if os.environ.get("COLORFGBG", "").endswith((";7", ";15")) else DARK
