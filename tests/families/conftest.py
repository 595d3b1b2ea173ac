from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    """Fail a test of this directory on any warning of the package that it does not expect."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.filterwarnings("error::adrstats.ADRWarning"))
