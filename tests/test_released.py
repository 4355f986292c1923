"""Every name, argument, default and flag that the latest release's manual shows is still there."""

import json
from pathlib import Path

from tests import surface

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


def test_the_released_surface_is_kept_and_nothing_new_is_required():
    now = surface.described()
    for key, released in RELEASED.items():
        assert {name: now.get(key, {}).get(name) for name in released} == released, key
        assert not [name for name in now[key].keys() - released.keys() if "required" in now[key][name]], key
