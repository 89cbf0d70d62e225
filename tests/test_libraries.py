"""What we need of libraries that other tests replace with stand-ins. It matters at their lowest versions."""

from inspect import signature

import pytest


@pytest.mark.parametrize("options", [{"version": 1}, {"revision": "main", "trust_remote_code": True}])
def test_kernels_installs_by_version_or_revision(options):
    from kernels import install_kernel

    signature(install_kernel).bind("owner/name", **options)
