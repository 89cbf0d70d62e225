from ..view_model import ViewModel
from .base import Page


def settings_page(view: ViewModel) -> Page:
    return Page("Settings", lambda width: [])
