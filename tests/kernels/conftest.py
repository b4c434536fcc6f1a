import pytest
from direct import Kernels


@pytest.fixture
def kernels(platform):
    return Kernels(platform)
