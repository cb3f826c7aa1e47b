"""The CUDA runtime wrappers, against a mock of the runtime."""

import subprocess

import emulation
import pytest

pytestmark = pytest.mark.xdist_group("cuda")


@pytest.fixture(scope="module")
def outcomes():
    include_flag = f"-I{emulation.SOURCE_DIRECTORY / 'mock_runtime'}"
    program = emulation.compile_source("runtime_calls", include_flag, "-O0")
    lines = subprocess.check_output([program], text=True).splitlines()
    return dict(line.split(": ", 1) for line in lines)


def test_host_flag_during_capture_raises_before_any_launch(outcomes):
    assert outcomes["checked capture"].startswith("0 launched; check=True")
    assert outcomes["unchecked capture"] == "1 launched"


def test_launch_kernel_succeeds_after_failed_capture(outcomes):
    assert "cudaLaunchKernel failed" in outcomes["invalidated capture"]
    assert outcomes["after checked capture"] == "1 launched"
    assert outcomes["after invalidated capture"] == "1 launched"


def test_launch_kernel_opts_in_to_large_shared_memory(outcomes):
    assert outcomes["dynamic shared KiB"] == "224"


def test_get_device_limits_scales_scratch_with_each_devices_memory(outcomes):
    assert [outcomes[f"scratch MiB {device}"] for device in range(3)] == ["512", "2560", "4096"]
