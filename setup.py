"""Builds `csrc` into `ptrnet_fast._C` with CMake and ninja. The metadata is in pyproject.toml."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


def find_nvcc() -> str | None:
    """Search CUDA_HOME, the PATH and /usr/local/cuda, unless PTRNET_FAST_CUDA is "0"."""
    if os.environ.get("PTRNET_FAST_CUDA") == "0":
        return None
    home = [f"{os.environ['CUDA_HOME']}/bin"] if "CUDA_HOME" in os.environ else []
    directories = [*home, *os.get_exec_path(), "/usr/local/cuda/bin"]
    return shutil.which("nvcc", path=os.pathsep.join(directories))


class BuildWithCMake(build_ext):
    def run(self) -> None:
        super().run()
        # Python started in the checkout imports the package from there, not the installed one.
        self.copy_extensions_to_source()

    def build_extension(self, ext: Extension) -> None:
        nvcc = find_nvcc()
        print(f"found nvcc at {nvcc}" if nvcc else "building without CUDA")
        settings = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": Path(self.get_ext_fullpath(ext.name))
            .resolve()
            .parent,
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
        } | ({"CMAKE_CUDA_COMPILER": nvcc} if nvcc else {})
        # --fresh: the cache of a previous build refers to a deleted build environment.
        configure = ["--fresh", "-G", "Ninja", "-S", "csrc", "-B", self.build_temp]
        configure += [f"-D{name}={value}" for name, value in settings.items()]
        subprocess.run(["cmake", *configure], check=True)
        subprocess.run(["cmake", "--build", self.build_temp], check=True)


setup(ext_modules=[Extension("ptrnet_fast._C", [])], cmdclass={"build_ext": BuildWithCMake})
